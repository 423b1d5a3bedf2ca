// SPDX-License-Identifier: GPL-2.0

//! Files with as much of a kernel module as the command reads.

pub const RELEASE: &str = "6.12.9-amd64";

/// A build id is this byte twenty times.
pub const DRIVER_BUILD: u8 = 0xd1;
pub const RUNNING_BUILD: u8 = 0xa1;

pub fn note(build: u8) -> Vec<u8> {
    let header = [4_u32, 20, 3].map(u32::to_le_bytes).concat();
    [&header, &b"GNU\0"[..], &[build; 20]].concat()
}

/// An mlx4_cm_pv that suits the mock, but for the fields in `changes`.
pub fn ours(changes: &[&str], build: u8) -> Vec<u8> {
    let usual = format!(
        "name=mlx4_cm_pv\0version={}\0vermagic={RELEASE} SMP\0mlx4_ib_build_id={}",
        env!("CARGO_PKG_VERSION"),
        format!("{DRIVER_BUILD:02x}").repeat(20)
    );
    elf(&[changes, &[&usual]].concat().join("\0"), build)
}

pub fn elf(modinfo: &str, build: u8) -> Vec<u8> {
    const HEADER: u64 = 64;
    let names = b"\0.shstrtab\0.modinfo\0.note.gnu.build-id\0";
    let sections: [(u32, u32, &[u8]); 4] = [
        (0, 0, b""),
        (1, 3, names),
        (11, 1, modinfo.as_bytes()),
        (20, 7, &note(build)),
    ];

    // A relocatable file for x86-64, whose section headers follow its own.
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x01\0\x3e\0\x01\0\0\0".to_vec();
    file.extend([0, 0, HEADER].map(u64::to_le_bytes).concat());
    file.extend(
        [0_u16, 0, 64, 0, 0, 64, 4, 1]
            .map(u16::to_le_bytes)
            .concat(),
    );
    let mut offset = HEADER * 5;
    for (name, kind, bytes) in sections {
        let size = bytes.len() as u64;
        file.extend([name, kind].map(u32::to_le_bytes).concat());
        file.extend([0, 0, offset, size, 0, 1, 0].map(u64::to_le_bytes).concat());
        offset += size;
    }
    file.extend(sections.map(|(_, _, bytes)| bytes).concat());
    file
}
