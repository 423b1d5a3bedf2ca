// SPDX-License-Identifier: GPL-2.0

//! The manual page, made from the command line's definition.
//!
//! clap_mangen would make a page for each verb, and this command is small enough for one.

use clap::builder::StyledStr;
use clap::{Arg, Command};
use roff::{bold, roman, Roff};

const SOURCE: &str = concat!("mlx4_cm_pv ", env!("CARGO_PKG_VERSION"));
const DATE: &str = "2026-12-25";

const CLOSING_SECTIONS: [(&str, &str); 4] = [
    (
        "EXIT STATUS",
        "0 on success, 2 for a mistake in the command line, and 1 for any other failure. That \
         includes a check that failed, a wait that timed out, a device that could not be \
         taken over, entries that could not be handed back, and a flush that was declined.",
    ),
    (
        "FILES",
        "/etc/mlx4-cm-pv.toml has the parameters, and each function's quota and name. Its comments \
         describe it.\n\n\
         /run/mlx4-cm-pv has a lock, the origin of each setting in force, and the saved state of an upgrade that is under way.",
    ),
    (
        "EXAMPLES",
        "Learn why connections to one address fail:\n\n    mlx4-cm-pv failures --peer 192.0.2.2\n\n\
         Find the function behind an id in a packet capture:\n\n    \
         mlx4-cm-pv connections --id 0x1234abcd\n\n\
         Let the physical function hold a million entries:\n\n    mlx4-cm-pv quota 0 1000000\n\n\
         Pass a function on, between stopping one tenant and starting the next:\n\n    \
         mlx4-cm-pv flush --forget --yes 0000:03:00.1\n\n    \
         mlx4-cm-pv quota 0000:03:00.1 default --name web-2",
    ),
    (
        "SEE ALSO",
        "dkms(8), modprobe(8), rdma(8), and the manual in @DOCDIR@.",
    ),
];

pub fn page(command: Command) -> Roff {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let name = command.get_name().to_owned();
    let title = name.to_uppercase();
    let about = command.get_about().map(StyledStr::to_string);

    let mut page = Roff::new();
    page.control("TH", [&title, "8", DATE, SOURCE, "System Administration"]);
    page.control("SH", ["NAME"]);
    page.text([roman(format!("{name} - {}", about.unwrap_or_default()))]);
    page.control("SH", ["SYNOPSIS"]);
    page.text([bold(usage(&mut command))]);
    page.control("SH", ["DESCRIPTION"]);
    paragraphs(&mut page, "PP", &description(&command));

    page.control("SH", ["OPTIONS"]);
    for argument in command.get_arguments() {
        describe(&mut page, argument);
    }
    page.control("SH", ["VERBS"]);
    for verb in command
        .get_subcommands_mut()
        .filter(|verb| !verb.is_hide_set())
    {
        page.control("SS", [verb.get_name()]);
        page.text([bold(usage(verb))]).control("PP", []);
        paragraphs(&mut page, "PP", &description(verb));
        let is_own = |argument: &&Arg| !argument.is_global_set() && argument.get_id() != "help";
        for argument in verb.get_arguments().filter(is_own) {
            describe(&mut page, argument);
        }
    }
    for (heading, text) in CLOSING_SECTIONS {
        paragraphs(page.control("SH", [heading]), "PP", text);
    }
    page
}

fn usage(command: &mut Command) -> String {
    command.render_usage().to_string().replace("Usage: ", "")
}

fn description(command: &Command) -> String {
    let text = command.get_long_about().or(command.get_about());
    text.map(StyledStr::to_string).unwrap_or_default()
}

fn describe(page: &mut Roff, argument: &Arg) {
    let short = argument.get_short().map(|letter| format!("-{letter}, "));
    let term = format!("{}{argument}", short.unwrap_or_default());
    page.control("TP", []).text([bold(term)]);

    let help = argument.get_long_help().or(argument.get_help());
    let mut text = help.map(StyledStr::to_string).unwrap_or_default();
    if argument.get_action().takes_values() {
        let choices = argument.get_possible_values();
        let choices: Vec<_> = choices.iter().map(|choice| choice.get_name()).collect();
        if !choices.is_empty() {
            text += &format!("\n\nOne of {}.", choices.join(", "));
        }
        if let Some(default) = argument.get_default_values().first() {
            text += &format!("\n\nThe default is {}.", default.to_string_lossy());
        }
    }
    paragraphs(page, "IP", &text);
}

/// `request` is the one that begins a new paragraph at the present indentation.
fn paragraphs(page: &mut Roff, request: &str, text: &str) {
    for (index, paragraph) in text.split("\n\n").enumerate() {
        if index != 0 {
            page.control(request, []);
        }
        page.text([roman(paragraph)]);
    }
}
