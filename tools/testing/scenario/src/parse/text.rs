// SPDX-License-Identifier: GPL-2.0

//! Undoes what editors and mail programs do to a text file.

/// A byte order mark selects UTF-16.
///
/// Bytes that do not decode become U+FFFD, which is harmless in a comment and an error elsewhere.
pub(super) fn decode(file: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    text.replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace(['\u{feff}', '\u{200b}'], "")
        .replace('\u{2192}', "->")
}

pub(super) fn without_comment(line: &str) -> &str {
    line.split_once('#').map_or(line, |(code, _)| code)
}
