// SPDX-License-Identifier: GPL-2.0

//! Makes a function seem to have picked a given id. Separate guests pick the same one by chance,
//! but the functions here share one ib_cm, which never does.

use crate::frame::{id_at, LOCAL_ID, REMOTE_ID};
use mad::Message;
use standin::Mad;

/// Stands for the id of the next connection that a function opens.
pub struct Alias {
    shown: u32,
    real: Option<u32>,
}

impl Alias {
    pub fn new(shown: u32) -> Self {
        Self { shown, real: None }
    }

    /// Edits a MAD that the function sent.
    pub fn apply(&mut self, mad: &mut Mad) {
        let local = id_at(mad, LOCAL_ID);
        if Message::of(mad) == Some(Message::Req) {
            self.real.get_or_insert(local);
        }
        if self.real == Some(local) {
            mad[LOCAL_ID].copy_from_slice(&self.shown.to_be_bytes());
        }
    }

    /// Edits a MAD that the function is about to receive.
    pub fn undo(&self, mad: &mut Mad) {
        let has_remote_id = Message::all()
            .filter(|message| {
                !matches!(message, Message::Req | Message::SidrReq | Message::SidrRep)
            })
            .any(|message| Message::of(mad) == Some(message));
        if let Some(real) = self.real {
            if has_remote_id && id_at(mad, REMOTE_ID) == self.shown {
                mad[REMOTE_ID].copy_from_slice(&real.to_be_bytes());
            }
        }
    }
}
