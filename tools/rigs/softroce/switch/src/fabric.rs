// SPDX-License-Identifier: GPL-2.0

//! Forwards frames. A CM MAD between two functions takes every step below; at an end that is a
//! peer it skips the tunnel and the entry point.
//!
//! ```text
//! sender -> tunnel -> multiplex -> wire -> capture -> demux -> tunnel -> receiver
//! ```

use crate::{
    alias::Alias,
    frame::{self, id_at, CmFrame, Mac, LOCAL_ID, REMOTE_ID},
};
use mad::Message;
use standin::Mad;
use std::{fmt, io, time::Instant};
use wire::{DelayLine, Fate, Faults, Hop, Place};

/// All that the fabric does to the world.
pub trait Outside {
    /// Calls the entry point, and returns its status.
    fn multiplex(&mut self, function: u8, mad: &mut Mad) -> io::Result<i32>;
    /// Likewise. On RoCE, mlx4_ib finds the function by its address and does not ask.
    fn demux(&mut self, mad: &mut Mad) -> io::Result<i32>;
    fn deliver(&mut self, port: usize, frame: &[u8]) -> io::Result<()>;
    fn capture(&mut self, frame: &[u8]) -> io::Result<()>;
    fn log(&mut self, line: fmt::Arguments<'_>) -> io::Result<()>;
}

/// A port, with one host behind it.
pub struct Port {
    pub name: String,
    function: Option<u8>,
    mac: Option<Mac>,
    alias: Option<Alias>,
}

impl Port {
    pub fn new(name: &str, function: Option<u8>) -> Self {
        Self {
            name: name.into(),
            function,
            mac: None,
            alias: None,
        }
    }
}

/// The steps at which a fault can strike.
#[derive(Clone, Copy)]
enum Leg {
    SendersTunnel,
    Wire,
    ReceiversTunnel,
}

#[derive(Clone)]
struct Transit {
    from: usize,
    to: usize,
    frame: CmFrame,
}

pub struct Fabric<O> {
    pub outside: O,
    pub faults: Faults,
    ports: Vec<Port>,
    delayed: DelayLine<(Leg, Transit)>,
}

impl<O: Outside> Fabric<O> {
    pub fn new(ports: Vec<Port>, outside: O) -> Self {
        Self {
            outside,
            faults: Faults::default(),
            ports,
            delayed: DelayLine::default(),
        }
    }

    /// Gives the next connection of every function the same id.
    pub fn alias_next_requests(&mut self, id: u32) {
        for port in &mut self.ports {
            port.alias = port.function.map(|_| Alias::new(id));
        }
    }

    /// Takes a frame that came in on port `from`.
    pub fn receive(&mut self, from: usize, bytes: &[u8], now: Instant) -> io::Result<()> {
        let Some((destination, source)) = frame::addresses(bytes) else {
            return Ok(());
        };
        self.ports[from].mac = Some(source);
        let owns_destination = |port: &Port| port.mac == Some(destination);
        let known = self.ports.iter().position(owns_destination);

        let Some(mut frame) = CmFrame::parse(bytes) else {
            self.outside.capture(bytes)?;
            return (0..self.ports.len())
                .filter(|&to| to != from && known.is_none_or(|port| port == to))
                .try_for_each(|to| self.outside.deliver(to, bytes));
        };
        // ARP comes first, so an address that is still unknown is nobody's.
        let Some(to) = known else { return Ok(()) };
        if let Some(alias) = &mut self.ports[from].alias {
            alias.apply(&mut frame.mad);
        }
        self.enter(Leg::SendersTunnel, Transit { from, to, frame }, now)
    }

    /// When [`Self::release`] next has work.
    pub fn next_due(&self) -> Option<Instant> {
        self.delayed.next_due()
    }

    /// Sends on the delayed MADs that are due.
    pub fn release(&mut self, now: Instant) -> io::Result<()> {
        while let Some((leg, transit)) = self.delayed.release(now) {
            self.leave(leg, transit, now)?;
        }
        Ok(())
    }

    fn enter(&mut self, leg: Leg, transit: Transit, now: Instant) -> io::Result<()> {
        let [from, to] = [transit.from, transit.to].map(|port| self.ports[port].function);
        let hop = match leg {
            Leg::SendersTunnel => from.map(Hop::tunnel_from),
            Leg::Wire => Some(Hop::wire(from, to)),
            Leg::ReceiversTunnel => to.map(Hop::tunnel_to),
        };
        let Some(hop) = hop else {
            return self.leave(leg, transit, now);
        };
        let place = match hop.place {
            Place::Wire => "wire",
            Place::Tunnel => "tunnel",
        };
        match self.faults.fate(hop, &transit.frame.mad) {
            Fate::Pass => self.leave(leg, transit, now),
            Fate::Drop => self.log(&transit, place, "dropped"),
            Fate::Duplicate => {
                self.log(&transit, place, "duplicated")?;
                self.leave(leg, transit.clone(), now)?;
                self.leave(leg, transit, now)
            }
            Fate::Delay(time) => match self.delayed.hold(now + time, (leg, transit.clone())) {
                true => self.log(&transit, place, &format!("delayed by {time:?}")),
                false => self.log(&transit, place, "dropped, with too many delayed"),
            },
        }
    }

    fn leave(&mut self, leg: Leg, mut transit: Transit, now: Instant) -> io::Result<()> {
        let before = transit.frame.mad;
        match leg {
            Leg::SendersTunnel => {
                if let Some(function) = self.ports[transit.from].function {
                    let status = self.outside.multiplex(function, &mut transit.frame.mad)?;
                    self.log_call(&transit, "multiplex", &before, status)?;
                    if status != 0 {
                        return Ok(());
                    }
                }
                self.enter(Leg::Wire, transit, now)
            }
            Leg::Wire => {
                self.outside.capture(&transit.frame.to_bytes())?;
                if self.ports[transit.to].function.is_some() {
                    let status = self.outside.demux(&mut transit.frame.mad)?;
                    self.log_call(&transit, "demux", &before, status)?;
                    if status != 0 {
                        return Ok(());
                    }
                }
                self.enter(Leg::ReceiversTunnel, transit, now)
            }
            Leg::ReceiversTunnel => {
                if let Some(alias) = &self.ports[transit.to].alias {
                    alias.undo(&mut transit.frame.mad);
                }
                self.outside.deliver(transit.to, &transit.frame.to_bytes())
            }
        }
    }

    fn log_call(
        &mut self,
        transit: &Transit,
        hook: &str,
        old: &Mad,
        status: i32,
    ) -> io::Result<()> {
        let change = [LOCAL_ID, REMOTE_ID]
            .into_iter()
            .map(|field| (id_at(old, field.clone()), id_at(&transit.frame.mad, field)))
            .find(|(old, new)| old != new);
        let outcome = match (status, change) {
            (0, Some((old, new))) => format!("{old:#010x} -> {new:#010x}"),
            (0, None) => "unchanged".into(),
            _ => format!("refused with {status}"),
        };
        self.log(transit, hook, &outcome)
    }

    fn log(&mut self, transit: &Transit, step: &str, outcome: &str) -> io::Result<()> {
        let [from, to] = [transit.from, transit.to].map(|port| &self.ports[port].name);
        let message = Message::all().find(|&known| Message::of(&transit.frame.mad) == Some(known));
        let message = message.map_or("other".into(), Message::name);
        self.outside.log(format_args!(
            "{from:4} > {to:4}  {message:8}  {step:9}  {outcome}"
        ))
    }
}

#[cfg(test)]
mod tests;
