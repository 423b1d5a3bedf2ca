// SPDX-License-Identifier: GPL-2.0

//! The one macro that `macro_rules!` cannot stand in for.

use proc_macro::{Group, TokenStream, TokenTree};

/// Takes the `#[pin]` marks off a structure's fields. The real macro checks how they are used,
/// which the native build has done for this same source.
#[proc_macro_attribute]
pub fn pin_data(arguments: TokenStream, item: TokenStream) -> TokenStream {
    assert!(arguments.is_empty(), "src/compat has no PinnedDrop");
    without_pin_marks(item)
}

fn without_pin_marks(tokens: TokenStream) -> TokenStream {
    let mut kept = Vec::new();
    for token in tokens {
        let follows_hash = matches!(kept.last(), Some(TokenTree::Punct(it)) if *it == '#');
        match token {
            TokenTree::Group(group) if follows_hash && group.stream().to_string() == "pin" => {
                kept.pop();
            }
            TokenTree::Group(group) => {
                let mut inner = Group::new(group.delimiter(), without_pin_marks(group.stream()));
                inner.set_span(group.span());
                kept.push(inner.into());
            }
            other => kept.push(other),
        }
    }
    kept.into_iter().collect()
}
