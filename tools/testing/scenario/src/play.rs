// SPDX-License-Identifier: GPL-2.0

//! Sends a scenario's MADs to a device, and judges what comes back.

use crate::script::{node_guid, peer_guid, Action, Line, Outcome, Sending, Value, Way};
use mad::{Field, Mad, Message, REASON_TIMEOUT};
use std::collections::HashMap;
use std::time::Duration;
use std::{fmt, io};

/// The entry points of one device. A handler's status is 0 or a negative errno.
pub trait Device {
    fn multiplex(&mut self, port: u8, function: u8, mad: &mut Mad) -> io::Result<i32>;
    /// `function` is `None` on RoCE.
    fn demux(&mut self, port: u8, function: Option<&mut i32>, mad: &mut Mad) -> io::Result<i32>;
    fn reset(&mut self, function: u8) -> io::Result<()>;
    /// Creating a QP that the function holds already changes nothing.
    fn create_qp(&mut self, function: u8, qpn: u32) -> io::Result<()>;
    fn destroy_qp(&mut self, function: u8, qpn: u32) -> io::Result<()>;
    /// The C code has no quota, and ignores this.
    fn set_quota(&mut self, function: u8, entries: u32) -> io::Result<()>;
    /// The interface id of a function's GID. One that does not exist gets an id that none has.
    fn port_guid(&self, port: u8, function: u8) -> u64;
}

/// The first line of a scenario that did not hold.
#[derive(Debug)]
pub struct Failure {
    pub line: usize,
    pub text: String,
    pub time: Duration,
    pub cause: String,
}

impl Failure {
    pub fn new(time: Duration, line: &Line, cause: String) -> Self {
        Self {
            line: line.number,
            text: line.text.clone(),
            time,
            cause,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.time.as_secs_f64();
        write!(
            f,
            "{}: {}\nat {time} s: {}",
            self.line, self.text, self.cause
        )
    }
}

/// What one run of a scenario has learnt so far.
#[derive(Default)]
pub struct Player {
    wire_ids: HashMap<char, u64>,
    /// The TID of the latest inbound REQ with each local id, by the function that it was for.
    requests: HashMap<(u32, Option<u8>), u64>,
}

impl Player {
    /// Runs one line, and returns how its result was wrong, if it was.
    ///
    /// An error means that the device could not be asked, which says nothing about the scenario.
    /// The caller keeps time and serves `attach`, `detach` and `upgrade`.
    pub fn play(&mut self, line: &Line, device: &mut impl Device) -> io::Result<Option<String>> {
        match line.action {
            Action::Send(ref sending, ref outcome) => return self.send(sending, outcome, device),
            Action::Reset { function } => device.reset(function)?,
            Action::CreateQp { function, qpn } => device.create_qp(function, qpn)?,
            Action::DestroyQp { function, qpn } => device.destroy_qp(function, qpn)?,
            Action::Quota { function, entries } => device.set_quota(function, entries)?,
            Action::Change(_) => {}
        }
        Ok(None)
    }

    fn send(
        &mut self,
        sending: &Sending,
        outcome: &Outcome,
        device: &mut impl Device,
    ) -> io::Result<Option<String>> {
        let sent = self.build(sending, device);
        let (mut mad, mut chosen) = (sent, 0);
        let status = match sending.way {
            Way::Out { function } => device.multiplex(sending.port, function, &mut mad)?,
            Way::In { grh } => {
                chosen = grh.into();
                device.demux(sending.port, Some(&mut chosen), &mut mad)?
            }
            Way::InRoce => device.demux(sending.port, None, &mut mad)?,
        };

        let verdict = match (outcome, status) {
            (Outcome::Any, _) => Ok(()),
            (Outcome::Drop, 0) => Err(format!("it passed, as {mad:?}")),
            (Outcome::Drop, _) => unchanged(&sent, &mad),
            (Outcome::Pass { function, fields }, 0) => match function {
                Some(function) if chosen != i32::from(*function) => {
                    Err(format!("it went to function {chosen}, not {function}"))
                }
                _ => self.compare(sent, &mad, fields),
            },
            (Outcome::Pass { .. }, _) => Err(format!("it was dropped with status {status}")),
        };
        Ok(verdict.err())
    }

    fn build(&mut self, sending: &Sending, device: &impl Device) -> Mad {
        let given = |field| sending.fields.iter().any(|pair| pair.0 == field);
        let mut mad = Mad::filled(sending.message, sending.fill);

        for &(field, value) in &sending.fields {
            mad = mad.with(field, self.resolve(value).expect("the parser checks this"));
        }
        if let Some(function) = sending.to {
            mad = mad.with(Field::Target, device.port_guid(sending.port, function));
        }

        let timeout_rej = mad.get(Field::Reason) == REASON_TIMEOUT;
        let sender = match sending.way {
            _ if given(Field::Guid) => mad.get(Field::Guid),
            Way::Out { function } => node_guid(function),
            _ => peer_guid(1),
        };
        if timeout_rej {
            mad = mad.with(Field::AriLength, 8);
        }
        if timeout_rej || sending.message != Message::Rej {
            mad = mad.with_any(Field::Guid, sender);
        }

        if !given(Field::Tid) {
            let own = (sender << 32) | u64::from(mad.local());
            mad = mad.with(Field::Tid, self.answered(sending, &mad).unwrap_or(own));
        }
        if sending.message == Message::Req && !matches!(sending.way, Way::Out { .. }) {
            let function = sending.to.filter(|_| sending.way != Way::InRoce);
            (self.requests).insert((mad.local(), function), mad.get(Field::Tid));
        }
        mad
    }

    /// The TID of the inbound REQ that an outbound MAD answers.
    fn answered(&self, sending: &Sending, mad: &Mad) -> Option<u64> {
        let (Way::Out { function }, Message::Mra | Message::Rep | Message::Rej) =
            (sending.way, sending.message)
        else {
            return None;
        };
        [Some(function), None]
            .iter()
            .find_map(|&to| self.requests.get(&(mad.remote(), to)).copied())
    }

    fn resolve(&self, value: Value) -> Option<u64> {
        match value {
            Value::Number(number) => Some(number),
            Value::Wire(letter) => self.wire_ids.get(&letter).copied(),
            Value::Any => None,
        }
    }

    fn compare(&mut self, sent: Mad, got: &Mad, fields: &[(Field, Value)]) -> Result<(), String> {
        let mut expected = sent;

        for &(field, value) in fields {
            let found = got.get(field);
            if let (Value::Wire(letter), None) = (value, self.resolve(value)) {
                self.bind(letter, found)?;
            }
            expected = expected.with(field, self.resolve(value).unwrap_or(found));
        }
        for (key, field) in [("local", Field::Local), ("remote", Field::Remote)] {
            let (found, wanted) = (got.get(field), expected.get(field));
            if found != wanted {
                return Err(format!("{key} is {found:#x}, not {wanted:#x}"));
            }
        }
        unchanged(&expected, got)
    }

    fn bind(&mut self, letter: char, id: u64) -> Result<(), String> {
        if id == 0 {
            return Err(format!("wire id {letter} is 0"));
        }
        if let Some((other, _)) = self.wire_ids.iter().find(|bound| *bound.1 == id) {
            return Err(format!("wire ids {other} and {letter} are both {id:#x}"));
        }
        self.wire_ids.insert(letter, id);
        Ok(())
    }
}

fn unchanged(before: &Mad, after: &Mad) -> Result<(), String> {
    match before.first_difference(after) {
        Some(at) => Err(format!(
            "byte {at} changed from {:#04x} to {:#04x}",
            before.0[at], after.0[at]
        )),
        None => Ok(()),
    }
}
