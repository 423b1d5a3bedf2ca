// SPDX-License-Identifier: GPL-2.0

//! Sends MADs through one port, and checks what must hold for any of them: a dropped MAD is
//! unchanged, and a passed one differs at most in the one id that is translated.

use anyhow::{ensure, Result};
use mad::{Field, Mad, Message};
use standin::{default_guid, Call, Caller, Device};

use crate::{
    cli::{Link, Route},
    starve::Starver,
};

/// Functions are numbered below this.
const FUNCTIONS: i32 = 128;

/// Suggest Alternate Path and its response, which Linux never sends. Their ids are as a LAP's.
pub const PATH_SUGGESTIONS: [Message; 2] = [Message::Unknown(0x1b), Message::Unknown(0x1c)];

/// A MAD that is about to be sent.
#[derive(Clone, Copy, Debug)]
pub enum Packet {
    /// From a function to the wire.
    Out(u8, Mad),
    In(Mad),
}

/// What became of a packet.
#[derive(Debug)]
pub struct Answer {
    pub status: i32,
    /// The receiver of an inbound MAD on InfiniBand.
    pub function: Option<i32>,
    pub mad: Mad,
    pub nanoseconds: u64,
}

pub struct Port {
    pub device: Device,
    pub number: u8,
    pub roce: bool,
    pub starver: Option<Starver>,
}

impl Port {
    pub fn open(route: &Route) -> Result<Self> {
        let mut device = Device::open(route.device)?;
        if route.stalled {
            device = device.with_caller(Caller::StallingQueue);
        }
        Ok(Self {
            device,
            number: route.port,
            roce: route.link == Link::Roce,
            starver: route.starve.then(Starver::new).transpose()?,
        })
    }

    pub fn guid(&self, function: u8) -> u64 {
        default_guid(self.device.index(), self.number, function.into())
    }

    pub fn send(&mut self, packets: &[Packet]) -> Result<Vec<Answer>> {
        let call = |packet: &Packet| match *packet {
            Packet::Out(function, mad) => Call::multiplex(self.number, function.into(), mad.0),
            Packet::In(mad) => Call::demux(self.number, (!self.roce).then_some(0), mad.0),
        };
        let mut calls: Vec<Call> = packets.iter().map(call).collect();
        match &mut self.starver {
            Some(starver) => starver.batch(&self.device, &mut calls)?,
            None => self.device.batch(&mut calls)?,
        }
        let answers = packets.iter().zip(&calls).map(|(packet, call)| {
            let chooses = matches!(packet, Packet::In(_)) && !self.roce;
            let answer = Answer {
                status: call.status,
                function: chooses.then_some(call.function),
                mad: Mad(call.mad),
                nanoseconds: call.nanoseconds,
            };
            ensure!(is_sound(packet, &answer), "{packet:?} became {answer:?}");
            Ok(answer)
        });
        answers.collect()
    }
}

fn is_sound(packet: &Packet, answer: &Answer) -> bool {
    let (mad, id) = match *packet {
        Packet::Out(_, mad) => (mad, Field::Local),
        Packet::In(mad) => (mad, Field::Remote),
    };
    if answer.status != 0 {
        return answer.status < 0 && answer.mad == mad;
    }
    let is_function = |function| (0..FUNCTIONS).contains(&function);
    let translated = match (packet, mad.message()) {
        (_, message) if PATH_SUGGESTIONS.contains(&message) => mad.with(id, answer.mad.get(id)),
        (Packet::In(_), Message::Req) | (_, Message::ClassPortInfo | Message::Unknown(_)) => mad,
        _ => mad.with_any(id, answer.mad.get(id)),
    };
    answer.mad == translated && answer.function.is_none_or(is_function)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_translated_id_may_change() {
        let mad = Mad::new(Message::Rep).ids(1, 2);
        let sound = |packet, status, function, mad| {
            let answer = Answer {
                status,
                function,
                mad,
                nanoseconds: 0,
            };
            is_sound(&packet, &answer)
        };
        assert!(sound(Packet::Out(1, mad), 0, None, mad.ids(9, 2)));
        assert!(sound(Packet::In(mad), 0, Some(1), mad.ids(1, 9)));
        assert!(!sound(Packet::Out(1, mad), 0, None, mad.ids(1, 9)));
        assert!(!sound(Packet::Out(1, mad), -22, None, mad.ids(9, 2)));
        assert!(!sound(Packet::In(mad), 0, Some(-1), mad));

        let out = |message, local| {
            let mad = Mad::new(message).ids(1, 2);
            sound(Packet::Out(1, mad), 0, None, mad.ids(local, 2))
        };
        assert!(out(Message::Rej, 0));
        assert!(out(Message::Drep, 1));
        assert!(out(Message::Unknown(0x1b), 9) && !out(Message::Unknown(0x1d), 9));
    }
}
