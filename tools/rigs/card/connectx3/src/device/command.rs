// SPDX-License-Identifier: GPL-2.0

//! The command register (HCR), and which part of the card serves each command.
//!
//! Only the PF has one. A VF's commands reach it through the PF's driver, which checks them.

use crate::{
    base::{
        command::{index, Command, Outcome, Status},
        layout::Field,
        limits::LOG_QPS,
    },
    bus::settings::Settings,
    device::{card::Card, comm, firmware, registers::hcr},
    network::steering,
    queues::{eq::Event, qp::Transition},
};

pub mod opcode {
    pub const QUERY_DEV_CAP: u32 = 0x03;
    pub const QUERY_FW: u32 = 0x04;
    pub const QUERY_ADAPTER: u32 = 0x06;
    pub const INIT_HCA: u32 = 0x07;
    pub const CLOSE_HCA: u32 = 0x08;
    pub const INIT_PORT: u32 = 0x09;
    pub const CLOSE_PORT: u32 = 0x0a;
    pub const QUERY_HCA: u32 = 0x0b;
    pub const SET_PORT: u32 = 0x0c;
    pub const SW2HW_MPT: u32 = 0x0d;
    pub const QUERY_MPT: u32 = 0x0e;
    pub const HW2SW_MPT: u32 = 0x0f;
    pub const MAP_EQ: u32 = 0x12;
    pub const SW2HW_EQ: u32 = 0x13;
    pub const HW2SW_EQ: u32 = 0x14;
    pub const SW2HW_CQ: u32 = 0x16;
    pub const HW2SW_CQ: u32 = 0x17;
    pub const RST2INIT_QP: u32 = 0x19;
    pub const INIT2RTR_QP: u32 = 0x1a;
    pub const RTR2RTS_QP: u32 = 0x1b;
    pub const RTS2RTS_QP: u32 = 0x1c;
    pub const SQERR2RTS_QP: u32 = 0x1d;
    pub const TO_ERR_QP: u32 = 0x1e;
    pub const TO_RST_QP: u32 = 0x21;
    pub const QUERY_QP: u32 = 0x22;
    pub const CONF_SPECIAL_QP: u32 = 0x23;
    pub const MAD_IFC: u32 = 0x24;
    pub const READ_MCG: u32 = 0x25;
    pub const WRITE_MCG: u32 = 0x26;
    pub const MGID_HASH: u32 = 0x27;
    pub const MODIFY_CQ: u32 = 0x2c;
    pub const INIT2INIT_QP: u32 = 0x2d;
    pub const ACCESS_MEM: u32 = 0x2e;
    pub const SYNC_TPT: u32 = 0x2f;
    pub const DIAG_RPRT: u32 = 0x30;
    pub const NOP: u32 = 0x31;
    pub const MOD_STAT_CFG: u32 = 0x34;
    pub const SW2HW_SRQ: u32 = 0x35;
    pub const HW2SW_SRQ: u32 = 0x36;
    pub const QUERY_SRQ: u32 = 0x37;
    pub const ARM_SRQ: u32 = 0x40;
    pub const QUERY_PORT: u32 = 0x43;
    pub const SET_VLAN_FLTR: u32 = 0x47;
    pub const SET_MCAST_FLTR: u32 = 0x48;
    pub const DUMP_ETH_STATS: u32 = 0x49;
    pub const QUERY_IF_STAT: u32 = 0x54;
    pub const ARM_COMM_CHANNEL: u32 = 0x57;
    pub const GEN_EQE: u32 = 0x58;
    pub const SET_NODE: u32 = 0x5a;
    pub const INFORM_FLR_DONE: u32 = 0x5b;
    pub const UPDATE_QP: u32 = 0x61;
    pub const RUN_FW: u32 = 0xff6;
    pub const UNMAP_ICM: u32 = 0xff9;
    pub const MAP_ICM: u32 = 0xffa;
    pub const UNMAP_ICM_AUX: u32 = 0xffb;
    pub const MAP_ICM_AUX: u32 = 0xffc;
    pub const SET_ICM_SIZE: u32 = 0xffd;
    pub const UNMAP_FA: u32 = 0xffe;
    pub const MAP_FA: u32 = 0xfff;
}

/// MODIFY_CQ's variant for interrupt moderation, which changes nothing here. The other resizes.
const MODERATE_CQ: u32 = 1;
/// MOD_STAT_CFG's variant that asks. What the others set changes nothing here.
const QUERY_CONFIGURATION: u32 = 2;
/// Room for any set of counters. The model counts nothing, so they all read 0.
const COUNTERS_SIZE: usize = 512;

impl Card {
    /// A command runs at once, so the driver never sees the go bit set.
    pub(crate) fn write_hcr(&mut self, offset: u64, value: u32) {
        Field::be32(offset as usize).set(&mut self.hcr.0, value.into());
        let register = self.hcr.0;
        if !hcr::GO.is_set(&register) {
            return;
        }
        let command = Command {
            opcode: hcr::OPCODE.get(&register),
            variant: hcr::VARIANT.get(&register),
            modifier: hcr::MODIFIER.get(&register),
            input: hcr::INPUT.get64(&register),
            output: hcr::OUTPUT.get64(&register),
        };
        let outcome = self.execute(&command);
        self.log_command(&command, outcome);

        let (status, result) = match outcome {
            Ok(result) => (0, result),
            Err(status) => (status as u8, 0),
        };
        hcr::OUTPUT.set(&mut self.hcr.0, result);
        hcr::STATUS.set(&mut self.hcr.0, status.into());
        hcr::GO.set(&mut self.hcr.0, 0);
        if hcr::EVENT.is_set(&register) {
            let token = hcr::TOKEN.get(&register);
            self.engine
                .hca
                .post_async(Event::command(token, status, result));
        }
    }

    fn log_command(&mut self, command: &Command, outcome: Outcome<u64>) {
        let Command {
            opcode,
            variant,
            modifier,
            ..
        } = command;
        match outcome {
            Ok(_) => self.bus().trace(format_args!(
                "command {opcode:#x}/{variant} on {modifier:#x}"
            )),
            Err(Status::BadOpcode) => {
                self.unknown_commands += 1;
                self.bus()
                    .note(format_args!("unknown command {opcode:#x}/{variant}"));
            }
            Err(status) => self.bus().note(format_args!(
                "command {opcode:#x}/{variant} on {modifier:#x} failed: {status:?}"
            )),
        }
    }

    /// The driver resets the card if a command that frees something fails, so none of those do.
    fn execute(&mut self, command: &Command) -> Outcome<u64> {
        use opcode::*;

        let number = command.modifier;
        let engine = &mut self.engine;
        let port = engine.port_index(match command.opcode {
            MOD_STAT_CFG => number >> 8,
            _ => number & 0xff,
        });
        let (hca, ports) = (&mut engine.hca, &mut engine.ports);
        let bus = &mut hca.bus;
        match command.opcode {
            // The model keeps its state in its own memory, and needs none of the driver's.
            MAP_FA | UNMAP_FA | RUN_FW | MAP_ICM_AUX | UNMAP_ICM_AUX | SYNC_TPT | NOP => {}
            SET_ICM_SIZE => return Ok(firmware::AUXILIARY_PAGES),
            QUERY_FW => bus.reply(command, &firmware::description())?,
            QUERY_DEV_CAP => bus.reply(command, &firmware::capabilities(ports.len()))?,
            QUERY_ADAPTER => bus.reply(command, &firmware::adapter())?,
            QUERY_PORT => bus.reply(command, &firmware::port(&ports[port?]))?,
            MOD_STAT_CFG if command.variant != QUERY_CONFIGURATION => {}
            MOD_STAT_CFG => bus.reply(command, &firmware::static_configuration(&ports[port?]))?,
            INIT_HCA => bus.settings = Settings(bus.mailbox(command)?),
            QUERY_HCA => bus.reply(command, &bus.settings.report())?,
            CLOSE_HCA => engine.close(),
            MAP_ICM => bus.icm.map(&bus.mailbox(command)?, number)?,
            UNMAP_ICM => bus.icm.unmap(command.input, number),

            MAP_EQ => hca.events.map(command),
            SW2HW_EQ => hca.events.create(bus, command)?,
            HW2SW_EQ => hca.events.destroy(command),
            GEN_EQE => hca.events.generate(bus, command)?,
            ARM_COMM_CHANNEL => self.comm.arm(hca),
            ACCESS_MEM => comm::copy_between_functions(bus, command)?,
            INFORM_FLR_DONE => comm::finish_function_reset(bus, number as usize)?,

            SW2HW_MPT => hca.regions.create(bus, command)?,
            QUERY_MPT => hca.regions.query(bus, command)?,
            HW2SW_MPT => hca.regions.destroy(bus, command),
            SW2HW_CQ => hca.cqs.create(bus, command)?,
            MODIFY_CQ if command.variant == MODERATE_CQ => {}
            HW2SW_CQ => hca.cqs.destroy(number),
            SW2HW_SRQ => hca.srqs.create(bus, command)?,
            QUERY_SRQ => hca.srqs.query(bus, command)?,
            ARM_SRQ => hca.srqs.arm(command)?,
            HW2SW_SRQ => hca.srqs.destroy(number),

            CONF_SPECIAL_QP => hca.special_qp_base = index(number, LOG_QPS)?,
            RST2INIT_QP => hca.create_qp(command)?,
            INIT2INIT_QP => engine.modify_qp(command, Transition::InitToInit)?,
            INIT2RTR_QP => engine.modify_qp(command, Transition::InitToRtr)?,
            RTR2RTS_QP => engine.modify_qp(command, Transition::RtrToRts)?,
            RTS2RTS_QP | SQERR2RTS_QP => engine.modify_qp(command, Transition::BackToRts)?,
            UPDATE_QP => hca.update_qp(command)?,
            TO_ERR_QP => hca.fail_qp(number),
            TO_RST_QP => drop(hca.qps.remove(&number)),
            QUERY_QP => hca.query_qp(command)?,

            INIT_PORT => engine.open_port(port?),
            CLOSE_PORT => engine.close_port(port?),
            SET_PORT => ports[port?].set(bus, command)?,
            SET_NODE => {
                let description = bus.mailbox(command)?;
                ports
                    .iter_mut()
                    .for_each(|port| port.description = description);
            }
            MAD_IFC => bus.reply(
                command,
                &ports[port?].answer(ports.len(), bus.mailbox(command)?),
            )?,
            // With SR-IOV the PF's driver ignores both filters too, and steering does their work.
            SET_VLAN_FLTR | SET_MCAST_FLTR => {}
            QUERY_IF_STAT if command.output == 0 => {}
            QUERY_IF_STAT | DIAG_RPRT | DUMP_ETH_STATS => {
                bus.reply(command, &[0; COUNTERS_SIZE])?
            }
            MGID_HASH => return steering::hash(bus, command),
            READ_MCG => engine.steering.read(bus, command)?,
            WRITE_MCG => engine.steering.write(bus, command)?,
            _ => return Err(Status::BadOpcode),
        }
        Ok(0)
    }
}
