// SPDX-License-Identifier: GPL-2.0

//! Decides who serves each device, takes the steps of a hand-over in order, and logs the outcome.

use kernel::prelude::*;

use crate::{
    budget::Budget,
    device::{History, Status},
    glue::{self, Directory, IbDevice, Master, Role},
    handover,
    protocol::{FreeReason, Function},
    registry::{Registry, SLOTS},
    saved::Frozen,
    served::Served,
};

/// Takes a device over if it can be. This is called whenever its role may have changed.
pub(crate) fn consider(registry: &Registry, directory: &mut Directory, role: Role<'_>) {
    let device = directory.device();
    match (role, device.status()) {
        (_, Status::Attached) | (Role::VirtualFunction, Status::VirtualFunction) => {}
        (Role::VirtualFunction, _) => {
            pr_warn!(
                "{}: this is a virtual function; load the module on the physical function's host\n",
                device.ib_device().name().as_str()
            );
            device.set_status(Status::VirtualFunction);
        }
        (Role::WrongBuild, _) => device.set_status(Status::WrongBuild),
        (Role::NoSriov, _) => device.set_status(Status::NoSriov),
        (Role::IdleMaster, _) => device.set_status(Status::Detached),
        // The other patch needs the C code's tables as they are.
        (Role::Master(_), _) if glue::is_displaced() => device.set_status(Status::Detached),
        (Role::Master(Err(error)), _) => give_up(directory, error, 0),
        (Role::Master(Ok(master)), _) => attach(registry, directory, &master),
    }
}

fn attach(registry: &Registry, directory: &mut Directory, master: &Master<'_>) {
    let device = master.device();
    let budget = Budget::to_take_over(master);
    let taken = (budget.insist(device)).and_then(|()| take_over(registry, directory, master));
    let count = match taken {
        Ok(count) => count,
        Err(error) => return give_up(directory, error, budget.bytes_with_margin()),
    };
    let frozen = {
        let mut history = directory.device().history.lock();
        history.status = Status::Attached;
        history.frozen.take()
    };
    drop(frozen);
    let name = device.name();
    pr_info!("{}: attached, took over {} entries\n", name.as_str(), count);
    device.announce_attach();
    handover::empty_legacy_tables(master);
}

/// Returns how many entries it took. On failure the C code has lost nothing.
fn take_over(registry: &Registry, directory: &mut Directory, master: &Master<'_>) -> Result<u32> {
    let mut served = Served::new(master)?;
    if let Some(frozen) = &directory.device().history.lock().frozen {
        frozen.copy_quotas(&mut served.map);
    }
    directory.add_functions(master.functions())?;

    let gate = master.close_gate();
    let mut slots = registry.slots().iter();
    let slot = slots.find(|it| it.claim(master.device())).ok_or(ENOSPC)?;
    let copied = glue::memory::without_reclaim(|| handover::copy_in(master, &gate, &mut served));
    match copied {
        Ok(_) => slot.fill(served),
        Err(_) => drop(slot.vacate(false)),
    }
    copied
}

fn give_up(directory: &mut Directory, error: Error, bytes_needed: u64) {
    directory.remove_functions();
    log_failure(directory.device().ib_device(), error);
    directory.device().set_status(match error {
        error if error == ENOMEM => Status::OutOfMemory(bytes_needed),
        error if error == ENOSPC => Status::TooManyDevices,
        _ => Status::Failed,
    });
}

pub(crate) fn log_failure(device: &IbDevice, error: Error) {
    const OUTCOME: &str = "the C code keeps serving";
    let name = device.name();
    let name = name.as_str();
    if error == ENOMEM {
        pr_err!("{}: out of memory while taking over, {}\n", name, OUTCOME);
    } else if error == ENOSPC {
        pr_err!(
            "{}: {} devices are served already, {}\n",
            name,
            SLOTS,
            OUTCOME
        );
    } else {
        let errno = error.to_errno();
        pr_err!("{}: error {} while taking over, {}\n", name, errno, OUTCOME);
    }
}

/// Gives a device back to the C code, if the module serves it. This cannot be refused, so with too
/// little memory it returns what it can.
pub(crate) fn hand_back(registry: &Registry, directory: &mut Directory, master: &Master<'_>) {
    let Some(map) = registry.find(master.device()) else {
        return;
    };
    let allowance = Budget::to_hand_back(&map).map_or(u64::MAX, |budget| budget.make_do());

    let gate = master.close_gate();
    let Some(served) = map.slot().vacate(true) else {
        return;
    };
    let (returned, lost) =
        glue::memory::without_reclaim(|| handover::copy_out(master, &gate, &served, allowance));
    drop(gate);

    *directory.device().history.lock() = History {
        status: Status::Detached,
        lost,
        frozen: Some(Frozen::new(served)),
    };
    directory.remove_functions();
    let name = master.device().name();
    let name = name.as_str();
    if lost != 0 {
        pr_err!(
            "{}: the C code could not take back {} entries\n",
            name,
            lost
        );
    }
    pr_info!("{}: detached, handed back {} entries\n", name, returned);
}

/// Frees the map of a device that is going away.
pub(crate) fn discard(registry: &Registry, directory: &mut Directory) {
    let device = directory.device();
    let Some(map) = registry.find(device.ib_device()) else {
        return;
    };
    drop(map.slot().vacate(false));
    device.set_status(Status::Detached);
    let name = device.ib_device().name();
    directory.remove_functions();
    pr_info!("{}: detached, device removed\n", name.as_str());
}

pub(crate) fn clean_function(registry: &Registry, device: &IbDevice, function: Function) {
    registry.with_served(device, |it| it.map.purge(function, FreeReason::Reset));
}
