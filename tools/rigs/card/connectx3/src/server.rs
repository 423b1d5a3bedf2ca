// SPDX-License-Identifier: GPL-2.0

//! Serves a card: a vfio-user socket and a thread for each function, one for each control
//! client, and one for timers. One lock covers the card, and nothing blocks while it is held.

use crate::{bus::pci, control, device::mmio::Bar, Card};
use anyhow::{bail, Context, Result};
use std::{
    fs::{self, File},
    io,
    os::unix::{
        fs::FileTypeExt,
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};
use vfio_bindings::bindings::vfio::{
    vfio_region_info, VFIO_IRQ_INFO_EVENTFD, VFIO_IRQ_SET_ACTION_TRIGGER,
    VFIO_PCI_BAR0_REGION_INDEX as BAR0, VFIO_PCI_BAR2_REGION_INDEX as BAR2,
    VFIO_PCI_CONFIG_REGION_INDEX as CONFIG, VFIO_PCI_ERR_IRQ_INDEX,
    VFIO_PCI_MSIX_IRQ_INDEX as MSIX, VFIO_PCI_NUM_IRQS, VFIO_PCI_NUM_REGIONS,
    VFIO_REGION_INFO_FLAG_READ, VFIO_REGION_INFO_FLAG_WRITE,
};
use vfio_user::{DmaMapFlags, DmaUnmapFlags, IrqInfo, Server, ServerBackend, ServerRegion};
use vm_memory::FileOffset;

/// The pause after a connection fails, lest a lasting error become a busy loop.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

struct Shared {
    card: Mutex<Card>,
    deadline_moved: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<Card> {
        self.card.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, action: impl FnOnce(&mut Card) -> T) -> T {
        let mut card = self.lock();
        card.bus().now = Instant::now();
        let deadline = card.engine.deadline();
        let result = action(&mut card);
        if card.engine.deadline() != deadline {
            self.deadline_moved.notify_one();
        }
        result
    }

    fn run_timers(&self) -> ! {
        loop {
            let card = self.lock();
            let wait = card.engine.deadline().map_or(Duration::MAX, |deadline| {
                deadline.saturating_duration_since(Instant::now())
            });
            drop(self.deadline_moved.wait_timeout(card, wait));
            self.with(|card| card.engine.run_timers());
        }
    }
}

/// One function's side of a connection. It fails no request, since QEMU cannot pass an error on
/// to a guest and does not expect one for a posted write.
struct Backend<'a> {
    shared: &'a Shared,
    function: usize,
}

impl ServerBackend for Backend<'_> {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        let function = self.function;
        self.shared.with(|card| match region {
            BAR0 => card.read_bar(function, Bar::Registers, offset, data),
            BAR2 => card.read_bar(function, Bar::Uar, offset, data),
            CONFIG => {
                let function = &mut card.bus().functions[function];
                function.connected = true;
                function.config.read(offset as usize, data);
            }
            _ => {}
        });
        Ok(())
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        let function = self.function;
        self.shared.with(|card| match region {
            BAR0 => card.write_bar(function, Bar::Registers, offset, data),
            BAR2 => card.write_bar(function, Bar::Uar, offset, data),
            CONFIG => (card.bus().functions[function].config).write(offset as usize, data),
            _ => {}
        });
        Ok(())
    }

    /// What comes without a file is ROM or another device, and no place for DMA.
    fn dma_map(
        &mut self,
        flags: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        file: Option<File>,
    ) -> io::Result<()> {
        let (function, writable) = (self.function, flags.contains(DmaMapFlags::WRITE));
        if let Some(file) = file.map(|file| FileOffset::new(file, offset)) {
            self.shared.with(|card| {
                let memory = &mut card.bus().functions[function].memory;
                if let Err(error) = memory.map_file(address, size as usize, file, writable) {
                    card.bus().note(format_args!(
                        "function {function}: no DMA at {address:#x}: {error}"
                    ));
                }
            });
        }
        Ok(())
    }

    fn dma_unmap(&mut self, flags: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        let (address, size) = match flags.contains(DmaUnmapFlags::UNMAP_ALL) {
            true => (0, u64::MAX),
            false => (address, size),
        };
        self.shared.with(|card| {
            card.bus().functions[self.function]
                .memory
                .unmap(address, size)
        });
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        self.shared.with(|card| card.reset_function(self.function));
        Ok(())
    }

    /// A vector that is given no file is switched off, and a count of 0 means all of them.
    fn set_irqs(
        &mut self,
        index: u32,
        flags: u32,
        start: u32,
        count: u32,
        files: Vec<File>,
    ) -> io::Result<()> {
        if index == MSIX && flags & VFIO_IRQ_SET_ACTION_TRIGGER != 0 {
            let count = if count == 0 { pci::MSIX_VECTORS } else { count };
            let mut files = files.into_iter();
            self.shared.with(|card| {
                let vectors = card.bus().functions[self.function].vectors.iter_mut();
                for vector in vectors.skip(start as usize).take(count as usize) {
                    *vector = files.next();
                }
            });
        }
        Ok(())
    }
}

fn vfio_server(function: usize, listener: UnixListener) -> Server {
    let interrupts = (0..VFIO_PCI_NUM_IRQS).map(|index| IrqInfo {
        index,
        flags: VFIO_IRQ_INFO_EVENTFD,
        count: match index {
            MSIX => pci::MSIX_VECTORS,
            // It never fires, but QEMU warns of a device without it.
            VFIO_PCI_ERR_IRQ_INDEX => 1,
            _ => 0,
        },
    });
    let regions = (0..VFIO_PCI_NUM_REGIONS).map(|index| {
        let size = match index {
            BAR0 => pci::register_bar_size(function),
            BAR2 => pci::UAR_BAR_SIZE,
            CONFIG => pci::CONFIG_SIZE as u64,
            _ => 0,
        };
        let flags = VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
        ServerRegion {
            region_info: vfio_region_info {
                argsz: size_of::<vfio_region_info>() as u32,
                flags: if size == 0 { 0 } else { flags },
                index,
                size,
                ..Default::default()
            },
            sparse_areas: Vec::new(),
            mmap_fd: None,
        }
    });
    Server::from_owned_fd(
        listener.into(),
        true,
        interrupts.collect(),
        regions.collect(),
    )
}

/// Serves one guest after another.
fn serve_function(shared: &Shared, function: usize, listener: UnixListener) -> ! {
    let server = vfio_server(function, listener);
    loop {
        let ending = server.run(&mut Backend { shared, function });
        shared.with(|card| card.disconnect(function));
        if let Err(error) = ending {
            shared.with(|card| {
                card.bus()
                    .note(format_args!("function {function}: {error}"))
            });
            thread::sleep(RETRY_PAUSE);
        }
    }
}

/// Listens at `path`, in place of a socket that an earlier model left but of nothing else.
fn listen(path: PathBuf) -> Result<UnixListener> {
    if fs::symlink_metadata(&path).is_ok_and(|file| file.file_type().is_socket()) {
        fs::remove_file(&path).with_context(|| format!("cannot replace {}", path.display()))?;
    }
    UnixListener::bind(&path).with_context(|| format!("cannot listen at {}", path.display()))
}

/// The sockets of a card, which no other model is using.
pub struct Sockets {
    functions: Vec<UnixListener>,
    control: UnixListener,
}

impl Sockets {
    /// Makes `pf.sock`, `vf1.sock` and so on in `directory`, and `control.sock` last.
    pub fn bind(directory: &Path, vfs: usize) -> Result<Self> {
        fs::create_dir_all(directory)
            .with_context(|| format!("cannot make {}", directory.display()))?;
        if UnixStream::connect(directory.join(control::SOCKET)).is_ok() {
            bail!("another model is serving {}", directory.display());
        }
        let name = |function| match function {
            0 => "pf.sock".into(),
            vf => format!("vf{vf}.sock"),
        };
        let functions = (0..=vfs).map(|function| listen(directory.join(name(function))));
        Ok(Self {
            functions: functions.collect::<Result<_>>()?,
            control: listen(directory.join(control::SOCKET))?,
        })
    }

    /// Serves `card`, which has as many VFs as were bound, until the process is ended.
    pub fn serve(self, card: Card) -> ! {
        let shared = &Shared {
            card: Mutex::new(card),
            deadline_moved: Condvar::new(),
        };
        thread::scope(|scope| {
            for (function, listener) in self.functions.into_iter().enumerate() {
                scope.spawn(move || serve_function(shared, function, listener));
            }
            scope.spawn(move || {
                control::serve(self.control, |text| shared.with(|card| card.obey(text)))
            });
            shared.run_timers()
        })
    }
}
