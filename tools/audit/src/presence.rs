// SPDX-License-Identifier: GPL-2.0

//! Whether the module is there, and so whose work the probes see.

use std::fs;
use std::path::Path;

use crate::audit::Server;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Absent,
    /// It is loaded, and has handed every device back.
    Disabled,
    Enabled,
}

impl Presence {
    /// `module` is its directory in sysfs.
    pub fn read(module: &Path) -> Self {
        match fs::read_to_string(module.join("enabled")) {
            Ok(switch) if switch.trim() == "0" => Self::Disabled,
            // The switch is missing while the module comes or goes.
            _ if module.exists() => Self::Enabled,
            _ => Self::Absent,
        }
    }

    /// Who served between two readings. On its way in or out, the module calls the C code with
    /// MADs of its own making.
    pub fn server_since(self, earlier: Self) -> Server {
        match (earlier, self) {
            (Self::Absent, Self::Absent) => Server::CCode,
            (Self::Disabled, Self::Disabled) => Server::CCodeBesideModule,
            _ => Server::Module,
        }
    }
}
