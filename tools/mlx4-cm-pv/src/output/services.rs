// SPDX-License-Identifier: GPL-2.0

//! Names for what the module lists as a connection's service: a port of rdma_cm, or a word.

const WELL_KNOWN: [(&str, &str); 10] = [
    ("445", "smb"),
    ("987", "lustre"),
    ("3260", "iser"),
    ("4420", "nvme"),
    ("5445", "smb"),
    ("16385", "rds"),
    ("18634", "rds"),
    ("20049", "nfs"),
    ("ipoib", "ipoib"),
    ("srp", "srp"),
];

pub fn name(service: &str) -> Option<&'static str> {
    let known = WELL_KNOWN.iter().find(|(listed, _)| *listed == service);
    known.map(|(_, name)| *name)
}

/// As in "4420 (nvme)".
pub fn describe(service: &str) -> String {
    match name(service) {
        Some(name) if name != service => format!("{service} ({name})"),
        _ => service.into(),
    }
}

/// Reads the argument of `--service`. A misspelt name must not look like an unused service.
pub fn parse(text: &str) -> Result<String, String> {
    let mut names = Vec::from(WELL_KNOWN.map(|(_, name)| name));
    names.sort_unstable();
    names.dedup();
    names.push("other");
    match (text.parse::<u16>(), text.to_lowercase()) {
        (Ok(port), _) => Ok(port.to_string()),
        (_, name) if names.contains(&&*name) => Ok(name),
        _ => Err(format!("expected a port, or one of {}", names.join(", "))),
    }
}
