// SPDX-License-Identifier: GPL-2.0

//! Passes the connections' MADs through the stand-in device, checking and counting each.

use anyhow::{ensure, Result};
use cm_bench::{groups, Connection, PORT};
use scenario::mad::{Mad, Message};
use standin::{Call, Device};

/// What one kind of MAD cost.
#[derive(Clone, Copy)]
pub struct Cost {
    pub message: Message,
    pub outbound: bool,
    pub calls: u64,
    pub instructions: u64,
    pub longest: u64,
}

pub struct Traffic<'a> {
    device: &'a Device,
    /// Each connection's wire id, once it has one.
    wire_ids: Vec<Option<u32>>,
    /// What the stand-in's own timing adds to each call.
    overhead: u64,
}

impl<'a> Traffic<'a> {
    pub fn new(device: &'a Device, connections: u32) -> Result<Self> {
        let mut calls = vec![Call::null(); 100];
        device.batch(&mut calls)?;
        Ok(Self {
            device,
            wire_ids: vec![None; connections as usize],
            overhead: calls.iter().map(|call| call.nanoseconds).min().unwrap_or(0),
        })
    }

    /// Takes every connection through `messages`.
    pub fn run(&mut self, messages: &[Message]) -> Result<Vec<Cost>> {
        let ways = |&message| {
            [false, true].map(|outbound| Cost {
                message,
                outbound,
                calls: 0,
                instructions: 0,
                longest: 0,
            })
        };
        let mut costs: Vec<_> = messages.iter().map(ways).collect();
        let mut calls = Vec::new();
        for group in groups(self.wire_ids.len() as u32) {
            for (&message, costs) in messages.iter().zip(&mut costs) {
                let blank = Mad::new(message);
                calls.clear();
                calls.extend(group.clone().map(|n| self.call(Connection(n), blank)));
                self.device.batch(&mut calls)?;
                for (connection, call) in group.clone().map(Connection).zip(&calls) {
                    self.check(connection, message, call)?;
                    let cost = &mut costs[usize::from(connection.sends(message))];
                    let instructions = call.nanoseconds.saturating_sub(self.overhead);
                    cost.calls += 1;
                    cost.instructions += instructions;
                    cost.longest = cost.longest.max(instructions);
                }
            }
        }
        Ok(costs.concat())
    }

    fn call(&self, connection: Connection, blank: Mad) -> Call {
        let wire_id = self.wire_ids[connection.0 as usize];
        let mad = connection.mad(blank, wire_id.unwrap_or(0));
        match connection.sends(blank.message()) {
            true => Call::multiplex(PORT, connection.function() as i32, mad.0),
            false => Call::demux(PORT, Some(0), mad.0),
        }
    }

    /// A cheap answer counts for nothing unless it is right.
    fn check(&mut self, connection: Connection, message: Message, call: &Call) -> Result<()> {
        let mad = Mad(call.mad);
        let has_right_ids = if connection.sends(message) {
            *self.wire_ids[connection.0 as usize].get_or_insert(mad.local()) == mad.local()
        } else {
            message == Message::Req || mad.remote() == connection.sl_cm_id()
        };
        ensure!(
            call.status == 0 && has_right_ids && call.function == connection.function() as i32,
            "the {message} of connection {} was mistranslated (status {})",
            connection.0,
            call.status
        );
        Ok(())
    }

    /// Fails unless the first and last connections are forgotten.
    pub fn expect_freed(&self) -> Result<()> {
        for connection in [0, self.wire_ids.len() as u32 - 1].map(Connection) {
            let rtu = Mad::new(Message::Rtu).ids(connection.sl_cm_id(), 0);
            let call = Call::multiplex(PORT, connection.function() as i32, rtu.0);
            let status = self.device.call(call)?.status;
            ensure!(status != 0, "connection {} was never freed", connection.0);
        }
        Ok(())
    }
}
