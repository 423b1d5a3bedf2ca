// SPDX-License-Identifier: GPL-2.0

//! The command register (HCR), and which part of the card serves each command.
//!
//! Only the PF has one. A VF's commands reach it through the PF's driver, which checks them.

use crate::{
    card::{Card, PF},
    eq::Event,
    firmware,
    layout::Field,
    memory::Fault,
    qp::Transition,
};

pub const HCR_SIZE: usize = 28;

pub mod hcr {
    use super::Field;

    pub const INPUT: Field = Field::be64(0);
    pub const MODIFIER: Field = Field::be32(8);
    pub const OUTPUT: Field = Field::be64(12);
    pub const TOKEN: Field = Field::be16(20);
    pub const STATUS: Field = Field::be8(24);
    pub const GO: Field = Field::be32(24).bit(23);
    pub const EVENT: Field = Field::be32(24).bit(22);
    pub const VARIANT: Field = Field::be32(24).bits(12, 4);
    pub const OPCODE: Field = Field::be32(24).bits(0, 12);
}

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
    pub const QUERY_IF_STAT: u32 = 0x54;
    pub const ARM_COMM_CHANNEL: u32 = 0x57;
    pub const GEN_EQE: u32 = 0x58;
    pub const SET_NODE: u32 = 0x5a;
    pub const INFORM_FLR_DONE: u32 = 0x5b;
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
/// Room for any set of counters. The model counts nothing, so they all read 0.
const COUNTERS_SIZE: usize = 512;

/// Why a command failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    BadOpcode = 0x02,
    BadParameter = 0x03,
    ExceedsLimit = 0x08,
    BadResourceState = 0x09,
    BadIndex = 0x0a,
    BadQpState = 0x10,
}

impl From<Fault> for Status {
    fn from(_: Fault) -> Self {
        Self::BadParameter
    }
}

pub type Outcome<T = ()> = Result<T, Status>;

/// Splits an address that carries a function's number in its low byte.
pub fn split_address(tagged: u64) -> (usize, u64) {
    ((tagged & 0xff) as usize, tagged & !0xff)
}

/// Checks the number of an object against the size of its table.
pub fn index(number: u32, log_limit: u64) -> Outcome<u32> {
    match number >> log_limit {
        0 => Ok(number),
        _ => Err(Status::BadIndex),
    }
}

#[derive(Default)]
pub struct Hcr([u8; HCR_SIZE]);

impl Hcr {
    pub fn read(&self, offset: u64) -> u32 {
        Field::be32(offset as usize).get(&self.0)
    }
}

pub struct Command {
    opcode: u32,
    pub variant: u32,
    pub modifier: u32,
    /// A mailbox's address, or a value.
    pub input: u64,
    pub output: u64,
}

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
            self.post_async(Event::command(token, status, result));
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
            Ok(_) => self.trace(format_args!(
                "command {opcode:#x}/{variant} on {modifier:#x}"
            )),
            Err(Status::BadOpcode) => {
                self.unknown_commands += 1;
                self.note(format_args!("unknown command {opcode:#x}/{variant}"));
            }
            Err(status) => self.note(format_args!(
                "command {opcode:#x}/{variant} on {modifier:#x} failed: {status:?}"
            )),
        }
    }

    /// The driver resets the card if a command that frees something fails, so none of those do.
    fn execute(&mut self, command: &Command) -> Outcome<u64> {
        use opcode::*;

        let number = command.modifier;
        match command.opcode {
            // The model keeps its state in its own memory, and needs none of the driver's.
            MAP_FA | UNMAP_FA | RUN_FW | MAP_ICM_AUX | UNMAP_ICM_AUX | SYNC_TPT | NOP => {}
            SET_ICM_SIZE => return Ok(firmware::AUXILIARY_PAGES),
            QUERY_FW => self.reply(command, &firmware::description())?,
            QUERY_DEV_CAP => self.reply(command, &firmware::capabilities())?,
            QUERY_ADAPTER => self.reply(command, &firmware::adapter())?,
            QUERY_PORT => self.reply(command, &firmware::port(self.port.active))?,
            MOD_STAT_CFG => self.static_configuration(command)?,
            INIT_HCA => self.hca.settings = firmware::Settings(self.mailbox(command)?),
            QUERY_HCA => self.reply(command, &self.hca.settings.report())?,
            CLOSE_HCA => self.close_hca(),
            MAP_ICM => self.map_icm(command)?,
            UNMAP_ICM => self.bus.icm.unmap(command.input, number),

            MAP_EQ => self.map_eq(command),
            SW2HW_EQ => self.create_eq(command)?,
            HW2SW_EQ => self.destroy_eq(command),
            GEN_EQE => self.generate_event(command)?,
            ARM_COMM_CHANNEL => self.arm_comm_channel(),
            ACCESS_MEM => self.copy_between_functions(command)?,
            INFORM_FLR_DONE => self.finish_function_reset(number as usize)?,

            SW2HW_MPT => self.create_region(command)?,
            QUERY_MPT => self.query_region(command)?,
            HW2SW_MPT => self.destroy_region(command),
            SW2HW_CQ => self.create_cq(command)?,
            MODIFY_CQ if command.variant == MODERATE_CQ => {}
            HW2SW_CQ => drop(self.hca.cqs.remove(&number)),
            SW2HW_SRQ => self.create_srq(command)?,
            QUERY_SRQ => self.query_srq(command)?,
            ARM_SRQ => self.arm_srq(command)?,
            HW2SW_SRQ => drop(self.hca.srqs.remove(&number)),

            CONF_SPECIAL_QP => self.hca.special_qp_base = index(number, firmware::LOG_QPS)?,
            RST2INIT_QP => self.create_qp(command)?,
            INIT2INIT_QP => self.modify_qp(command, Transition::InitToInit)?,
            INIT2RTR_QP => self.modify_qp(command, Transition::InitToRtr)?,
            RTR2RTS_QP => self.modify_qp(command, Transition::RtrToRts)?,
            RTS2RTS_QP | SQERR2RTS_QP => self.modify_qp(command, Transition::BackToRts)?,
            TO_ERR_QP => self.fail_qp(number),
            TO_RST_QP => drop(self.hca.qps.remove(&number)),
            QUERY_QP => self.query_qp(command)?,

            INIT_PORT => self.open_port(),
            CLOSE_PORT => self.close_port(),
            SET_PORT => self.set_port(command)?,
            SET_NODE => self.port.description = self.mailbox(command)?,
            MAD_IFC => self.reply(command, &self.port.answer(self.mailbox(command)?))?,
            QUERY_IF_STAT if command.output == 0 => {}
            QUERY_IF_STAT | DIAG_RPRT => self.reply(command, &[0; COUNTERS_SIZE])?,
            MGID_HASH => return self.hash_mgid(command),
            READ_MCG => self.read_group(command)?,
            WRITE_MCG => self.write_group(command)?,
            _ => return Err(Status::BadOpcode),
        }
        Ok(0)
    }

    /// The input mailbox. It is in the PF's memory whichever function the command is for.
    pub(crate) fn mailbox<const SIZE: usize>(&self, command: &Command) -> Outcome<[u8; SIZE]> {
        let (_, address) = split_address(command.input);
        Ok(self.bus.memory(PF)?.load(address)?)
    }

    /// The function that is to own what the command creates.
    pub(crate) fn owner(&self, command: &Command) -> Outcome<usize> {
        let (function, _) = split_address(command.input);
        self.bus.memory(function)?;
        Ok(function)
    }

    pub(crate) fn reply(&self, command: &Command, data: &[u8]) -> Outcome {
        Ok(self.bus.memory(PF)?.write(command.output, data)?)
    }
}
