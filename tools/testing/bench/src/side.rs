// SPDX-License-Identifier: GPL-2.0

//! What is being measured: the C code, or one build of the module.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use scenario::{kernel::Loader, script::Server};

pub enum Side {
    CCode,
    Module { image: Vec<u8> },
}

impl Side {
    pub fn module(path: &Path) -> Result<Self> {
        let image = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self::Module { image })
    }

    pub fn is_module(&self) -> bool {
        matches!(self, Self::Module { .. })
    }

    /// Makes this side serve.
    pub fn attach(&self) -> Result<()> {
        self.switch_to(Server::Module)
    }

    /// Leaves the C code serving.
    pub fn detach(&self) -> Result<()> {
        self.switch_to(Server::CCode)
    }

    fn switch_to(&self, server: Server) -> Result<()> {
        if let Self::Module { image } = self {
            let module = Some(&image[..]);
            Loader { module }.switch_to(server)?;
        }
        Ok(())
    }
}
