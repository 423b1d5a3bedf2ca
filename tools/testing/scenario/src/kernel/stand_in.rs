// SPDX-License-Identifier: GPL-2.0

//! A stand-in device that lasts for one scenario or one replay.

use super::loader::server;
use crate::play::Device;
use crate::replay::Stage;
use crate::script::Server;
use mad::Mad;
use std::collections::HashSet;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

/// Keeps the C code from handing out wire id 0, except on a `fresh` device.
const FIRST_WIRE_ID: u32 = 1000;

pub struct StandIn {
    device: standin::Device,
    made: Instant,
    qps: HashSet<u32>,
}

impl StandIn {
    pub fn new(index: u32, vfs: u8, fresh: bool) -> io::Result<Self> {
        let stand_in = Self {
            device: standin::Device::create_master(index, vfs.into())?,
            made: Instant::now(),
            qps: HashSet::new(),
        };
        if !fresh {
            stand_in.device.set_pv_id_next(FIRST_WIRE_ID)?;
        }
        Ok(stand_in)
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        if let Err(error) = self.device.destroy() {
            eprintln!("scenario: {error}");
        }
    }
}

impl Device for StandIn {
    fn multiplex(&mut self, port: u8, function: u8, mad: &mut Mad) -> io::Result<i32> {
        self.device.multiplex(port, function.into(), &mut mad.0)
    }

    fn demux(&mut self, port: u8, function: Option<&mut i32>, mad: &mut Mad) -> io::Result<i32> {
        self.device.demux(port, function, &mut mad.0)
    }

    fn reset(&mut self, function: u8) -> io::Result<()> {
        self.device.reset(function.into())
    }

    fn create_qp(&mut self, function: u8, qpn: u32) -> io::Result<()> {
        match self.qps.insert(qpn) {
            true => self.device.create_qps(function, qpn, 1),
            false => Ok(()),
        }
    }

    fn destroy_qp(&mut self, function: u8, qpn: u32) -> io::Result<()> {
        self.qps.remove(&qpn);
        self.device.destroy_qps(function, qpn, 1)
    }

    fn set_quota(&mut self, function: u8, entries: u32) -> io::Result<()> {
        if server() == Server::CCode {
            return Ok(());
        }
        let index = self.device.index();
        let path = format!("/sys/class/infiniband/mlx4_{index}/cm_pv/functions/{function}/quota");
        fs::write(&path, entries.to_string())
            .map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))
    }

    fn port_guid(&self, port: u8, function: u8) -> u64 {
        standin::default_guid(self.device.index(), port, function.into())
    }
}

impl Stage for StandIn {
    fn wait_until(&mut self, time: Duration) {
        thread::sleep(time.saturating_sub(self.made.elapsed()));
    }

    fn assign(&mut self, port: u8, function: u8, guid: u64) -> io::Result<()> {
        // A capture from the card's model may name the GUID that the physical function has here.
        if self.device.guid(port, 0)? == guid {
            self.device.set_guid(port, 0, 0)?;
        }
        self.device.set_guid(port, function.into(), guid)
    }
}
