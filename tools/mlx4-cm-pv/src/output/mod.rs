// SPDX-License-Identifier: GPL-2.0

//! What the verbs print.

pub mod prometheus;
pub mod services;

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use serde_json::Value;

pub const NAME: &str = env!("CARGO_PKG_NAME");

/// Where a verb writes its result, and in which form.
pub struct Output<'a> {
    pub stream: &'a mut dyn Write,
    pub json: bool,
}

impl Output<'_> {
    /// Writes whichever form was asked for.
    pub fn report(&mut self, text: &str, json: &Value) -> Result<()> {
        if self.json {
            writeln!(self.stream, "{json:#}")?;
        } else if !text.is_empty() {
            writeln!(self.stream, "{}", text.trim_end())?;
        }
        Ok(())
    }

    /// Writes a JSON array with an element on each line, holding only one at a time.
    pub fn array(&mut self, elements: impl Iterator<Item = Result<Value>>) -> Result<()> {
        write!(self.stream, "[")?;
        for (index, element) in elements.enumerate() {
            let separator = if index == 0 { "" } else { "," };
            write!(self.stream, "{separator}\n{}", element?)?;
        }
        Ok(writeln!(self.stream, "\n]")?)
    }
}

pub fn warn(message: impl Display) {
    // A closed standard error must not stop an upgrade halfway.
    let _ = writeln!(io::stderr(), "{NAME}: {message}");
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn entries(count: u64) -> String {
    format!("{count} {}", if count == 1 { "entry" } else { "entries" })
}

pub fn mib(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// Whether a character would steer a terminal, or reorder the text around it.
pub fn is_steering(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes text from a file fit to quote in a message of one line.
pub fn printable(text: &str) -> String {
    const LONGEST: usize = 300;
    let shown = |character| match is_steering(character) {
        true => '\u{fffd}',
        false => character,
    };
    text.chars().take(LONGEST).map(shown).collect()
}

/// The widths of a table's columns, which grow to fit the rows that it is shown.
#[derive(Default)]
pub struct Columns(Vec<usize>);

impl Columns {
    pub fn fit(&mut self, row: &[impl AsRef<str>]) {
        self.0.resize(row.len(), 0);
        for (width, cell) in self.0.iter_mut().zip(row) {
            *width = cell.as_ref().chars().count().max(*width);
        }
    }

    pub fn line(&self, row: &[impl AsRef<str>]) -> String {
        let cells = self.0.iter().zip(row);
        let cells = cells.map(|(&width, cell)| format!("{:<width$}  ", cell.as_ref()));
        cells.collect::<String>().trim_end().to_owned()
    }
}

/// The lines of a table that is small enough to hold.
pub fn table(heading: &[&str], rows: &[impl AsRef<[String]>]) -> Vec<String> {
    let mut columns = Columns::default();
    columns.fit(heading);
    rows.iter().for_each(|row| columns.fit(row.as_ref()));
    let mut lines = vec![columns.line(heading)];
    lines.extend(rows.iter().map(|row| columns.line(row.as_ref())));
    lines
}
