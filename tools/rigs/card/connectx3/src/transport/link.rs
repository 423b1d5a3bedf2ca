// SPDX-License-Identifier: GPL-2.0

//! Links that come and go, and the events that tell the driver.

use crate::{
    base::layout::Field,
    network::port::{GUIDS_PER_BLOCK, SM_LID},
    queues::eq::{Event, Kind},
    transport::engine::Engine,
};
use wire::Link;

mod event {
    use super::Field;

    pub const CHANGED_PORT: Field = Field::be32(12).bits(28, 4);
    pub const DOWN: u64 = 1;
    pub const ACTIVE: u64 = 4;

    pub const MANAGED_PORT: Field = Field::be8(7);
    pub const GUID_INFO: u64 = 0x14;
    /// The table in runs of 32, and a bit for each GUID of the run.
    pub const GUID_RUN: Field = Field::be32(8);
    pub const GUID_MASK: Field = Field::be32(12);
    pub const PORT_INFO: u64 = 0x15;
    pub const SM_LID: Field = Field::be16(8);
    pub const LID: Field = Field::be16(10);
    pub const SM_LID_CHANGED: Field = Field::be32(12).bit(0);
    pub const LID_CHANGED: Field = Field::be32(12).bit(2);
}

impl Engine {
    /// mlx4_ib opens a port before it listens for events, so the link must not be up at once.
    pub fn open_port(&mut self, index: usize) {
        let port = &mut self.ports[index];
        if !port.open {
            port.open = true;
            port.trained_at = self.link_delay.map(|delay| self.hca.bus.now + delay);
        }
    }

    pub fn close_port(&mut self, index: usize) {
        self.lower_link(index);
        self.ports[index].open = false;
    }

    pub fn raise_link(&mut self, index: usize) {
        let port = &mut self.ports[index];
        port.trained_at = None;
        if !port.open || port.active {
            return;
        }
        port.active = true;
        if port.link == Link::InfiniBand {
            let addresses = [
                (Event::SUBTYPE, event::PORT_INFO),
                (event::MANAGED_PORT, port.number()),
                (event::SM_LID, SM_LID.into()),
                (event::LID, port.lid().into()),
                (event::SM_LID_CHANGED, 1),
                (event::LID_CHANGED, 1),
            ];
            self.hca
                .post_async(Event::new(Kind::PortManagement, &addresses));
        }
        self.announce_link(index, event::ACTIVE, "up");
    }

    pub fn lower_link(&mut self, index: usize) {
        let port = &mut self.ports[index];
        port.trained_at = None;
        if port.active {
            port.active = false;
            self.administrator.forget(index);
            self.announce_link(index, event::DOWN, "down");
        }
    }

    fn announce_link(&mut self, index: usize, subtype: u64, state: &str) {
        let number = self.ports[index].number();
        self.hca
            .bus
            .note(format_args!("port {number}: link {state}"));
        let change = [(Event::SUBTYPE, subtype), (event::CHANGED_PORT, number)];
        self.hca.post_async(Event::new(Kind::PortChange, &change));
    }

    /// The PF's driver steers by the GUIDs that it reads after this event, not by the SA's reply.
    pub fn announce_guids(&mut self, index: usize, block: usize) {
        let first = (block * GUIDS_PER_BLOCK) as u64;
        let change = [
            (Event::SUBTYPE, event::GUID_INFO),
            (event::MANAGED_PORT, self.ports[index].number()),
            (event::GUID_RUN, first / 32),
            (event::GUID_MASK, 0xff << (first % 32)),
        ];
        self.hca
            .post_async(Event::new(Kind::PortManagement, &change));
    }
}
