// SPDX-License-Identifier: GPL-2.0

//! What a `.ko` file says of itself, read without loading it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use anyhow::{bail, ensure, Context, Result};
use elf::endian::AnyEndian;
use elf::ElfBytes;

use super::{kmod, read_within, Host, MODULE};

/// Enough for a module with all its debugging information.
const LARGEST_MIB: u64 = 256;
const BUILD_ID: &str = ".note.gnu.build-id";
/// A note's header, and the name "GNU".
const BEFORE_THE_ID: usize = 16;

pub struct ModuleFile {
    pub path: PathBuf,
    pub build_id: Option<String>,
    pub is_signed: bool,
    modinfo: String,
}

/// The program that would unpack a compressed module cannot be run.
#[derive(Debug)]
pub struct NoUnpacker(&'static str);

impl fmt::Display for NoUnpacker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "install {} to have compressed modules checked", self.0)
    }
}

impl ModuleFile {
    /// `file`, or else the installed module.
    pub fn candidate(host: &Host, file: Option<&Path>) -> Result<Self> {
        Self::read(&candidate_path(host, file)?)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes = unpack(path)?;
        let parse = || {
            let elf = ElfBytes::<AnyEndian>::minimal_parse(&bytes).ok()?;
            let section = |name| {
                let header = elf.section_header_by_name(name).ok()??;
                Some(elf.section_data(&header).ok()?.0)
            };
            Some(Self {
                path: path.into(),
                build_id: section(BUILD_ID).and_then(build_id),
                is_signed: bytes.ends_with(b"~Module signature appended~\n"),
                modinfo: String::from_utf8_lossy(section(".modinfo")?).into(),
            })
        };
        parse().with_context(|| format!("{} is not a kernel module", path.display()))
    }

    /// One of the fields that modinfo(8) shows.
    pub fn field(&self, name: &str) -> Option<&str> {
        (self.modinfo.split('\0')).find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
    }

    /// Whether the loaded module of this name came from this very build.
    pub fn is_running(&self, host: &Host) -> bool {
        let running = (self.field("name")).and_then(|name| running_build_id(host, name));
        running.is_some() && running == self.build_id
    }
}

/// Where `file` is, or else the installed module.
pub fn candidate_path(host: &Host, file: Option<&Path>) -> Result<PathBuf> {
    if let Some(file) = file {
        ensure!(file.is_file(), "there is no module at {}", file.display());
        return Ok(file.into());
    }
    match kmod::installed(host, MODULE)? {
        Some(path) => Ok(path),
        None if host.path("sys/kernel/btf/vmlinux").exists() => {
            bail!("no module is installed for this kernel; 'dkms status' shows which have one")
        }
        None => bail!("no module is installed, and this kernel lacks the BTF to build one"),
    }
}

pub fn running_build_id(host: &Host, module: &str) -> Option<String> {
    let notes = host.path("sys/module").join(module).join("notes");
    build_id(&fs::read(notes.join(BUILD_ID)).ok()?)
}

fn build_id(note: &[u8]) -> Option<String> {
    let bytes = note.get(BEFORE_THE_ID..)?.iter();
    Some(bytes.fold(String::new(), |id, byte| id + &format!("{byte:02x}")))
}

fn unpack(path: &Path) -> Result<Vec<u8>> {
    let program = match path.extension().and_then(OsStr::to_str) {
        Some("xz") => "xz",
        Some("zst") => "zstd",
        Some("gz") => "gzip",
        _ => return read_within(path, LARGEST_MIB),
    };
    let name = path.display();
    let unpacked = Command::new(program).args(["-dc", "--"]).arg(path).output();
    let unpacked = unpacked.context(NoUnpacker(program))?;
    ensure!(unpacked.status.success(), "{program} cannot unpack {name}");
    Ok(unpacked.stdout)
}
