// SPDX-License-Identifier: GPL-2.0

//! Passes the connections' MADs through the stand-in device, checking and counting each.

use std::{collections::HashMap, fs};

use anyhow::{ensure, Context, Result};
use cm_bench::{blank, Connection, FUNCTIONS, IN_FLIGHT, PORT};
use mad::{Mad, Message};
use standin::{Call, Caller, Device, Kind};

use crate::{side::Side, system::write};

const CM_PV: &str = "/sys/class/infiniband/mlx4_0/cm_pv";

/// What some calls cost.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub calls: u64,
    pub instructions: u64,
}

/// A stand-in device of its own, which is removed on drop.
pub struct Traffic {
    pub device: Device,
    /// By message, and by whether it is outbound.
    pub costs: HashMap<(Message, bool), Cost>,
    pub longest_call: u64,
    /// What the stand-in's own timing adds to each call.
    overhead: u64,
    calls: Vec<Call>,
}

impl Traffic {
    /// A device whose quotas leave room for so many connections.
    pub fn new(side: &Side, connections: u32) -> Result<Self> {
        // A worker's time would be taken for that of the timers.
        let device = Device::create(0, Kind::Master)?.with_caller(Caller::Sender);
        let mut calls = vec![Call::null(); IN_FLIGHT];
        device.batch(&mut calls)?;
        let traffic = Self {
            device,
            costs: HashMap::new(),
            longest_call: 0,
            overhead: calls.iter().map(|call| call.nanoseconds).min().unwrap_or(0),
            calls,
        };
        let quota = 2 * u64::from(connections / FUNCTIONS);
        if side.is_module() && traffic.figure("functions/1/quota")? < quota {
            (1..=FUNCTIONS).try_for_each(|function| traffic.set_quota(function, quota))?;
        }
        Ok(traffic)
    }

    /// The instructions of all calls since `costs` was cleared.
    pub fn instructions(&self) -> u64 {
        self.costs.values().map(|cost| cost.instructions).sum()
    }

    /// Takes every connection through `messages`.
    pub fn run(&mut self, connections: &mut [Connection], messages: &[Message]) -> Result<()> {
        for group in connections.chunks_mut(IN_FLIGHT) {
            for &message in messages {
                self.send(group, message)?;
            }
        }
        Ok(())
    }

    /// Sends one message of each connection, and returns the instructions of each.
    pub fn send(&mut self, group: &mut [Connection], message: Message) -> Result<Vec<u64>> {
        let blank = blank(message);
        self.calls.clear();
        self.calls.extend(group.iter().map(|&it| call(it, blank)));
        self.device.batch(&mut self.calls)?;

        let mut each = Vec::with_capacity(group.len());
        let mut ways = [Cost::default(); 2];
        for (connection, call) in group.iter_mut().zip(&self.calls) {
            check(connection, message, call)?;
            let instructions = call.nanoseconds.saturating_sub(self.overhead);
            let way = &mut ways[usize::from(connection.sends(message))];
            way.calls += 1;
            way.instructions += instructions;
            self.longest_call = self.longest_call.max(instructions);
            each.push(instructions);
        }
        for (outbound, way) in [false, true].into_iter().zip(ways) {
            let cost = self.costs.entry((message, outbound)).or_default();
            cost.calls += way.calls;
            cost.instructions += way.instructions;
        }
        Ok(each)
    }

    /// Whether the connection still has an entry. Asking the module prolongs a hold.
    pub fn is_mapped(&self, connection: Connection) -> Result<bool> {
        let lap = Mad::new(Message::Lap).ids(connection.sl_cm_id(), 0);
        let call = Call::multiplex(PORT, connection.function() as i32, lap.0);
        Ok(self.device.call(call)?.status == 0)
    }

    /// The number in one of the module's files for the device.
    pub fn figure(&self, file: &str) -> Result<u64> {
        let path = format!("{CM_PV}/{file}");
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        Ok(text.trim().parse()?)
    }

    pub fn set_quota(&self, function: u32, quota: u64) -> Result<()> {
        let path = format!("{CM_PV}/functions/{function}/quota");
        write(path, &quota.to_string())
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        if let Err(error) = self.device.destroy() {
            eprintln!("{error}");
        }
    }
}

pub fn call(connection: Connection, blank: Mad) -> Call {
    let mad = connection.mad(blank);
    match connection.sends(blank.message()) {
        true => Call::multiplex(PORT, connection.function() as i32, mad.0),
        false => Call::demux(PORT, Some(0), mad.0),
    }
}

/// A cheap answer counts for nothing unless it is right.
pub fn check(connection: &mut Connection, message: Message, call: &Call) -> Result<()> {
    let mad = Mad(call.mad);
    let has_right_ids = if connection.sends(message) {
        *connection.pv_cm_id.get_or_insert(mad.local()) == mad.local()
    } else {
        message == Message::Req || mad.remote() == connection.sl_cm_id()
    };
    ensure!(
        call.status == 0 && has_right_ids && call.function == connection.function() as i32,
        "the {message} of connection {} was mistranslated (status {})",
        connection.number,
        call.status
    );
    Ok(())
}
