// SPDX-License-Identifier: GPL-2.0

//! A stand-in device that lasts for one scenario or one replay.

use crate::play::Device;
use crate::replay::Stage;
use mad::Mad;
use std::time::{Duration, Instant};
use std::{io, thread};

/// Keeps the C code from handing out wire id 0, except on a `fresh` device.
const FIRST_WIRE_ID: u32 = 1000;

pub struct StandIn {
    device: standin::Device,
    made: Instant,
}

impl StandIn {
    pub fn new(index: u32, vfs: u8, fresh: bool) -> io::Result<Self> {
        let stand_in = Self {
            device: standin::Device::create_master(index, vfs.into())?,
            made: Instant::now(),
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

    fn create_qp(&mut self, _function: u8, _qpn: u32) -> io::Result<()> {
        Err(io::Error::other("the stand-in has no QPs"))
    }

    fn destroy_qp(&mut self, _function: u8, _qpn: u32) -> io::Result<()> {
        Err(io::Error::other("the stand-in has no QPs"))
    }

    fn set_quota(&mut self, _function: u8, _entries: u32) -> io::Result<()> {
        Err(io::Error::other("quota lines run only on the core"))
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
