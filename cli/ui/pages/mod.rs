//! A file for each page, and for each part that several share.
//!
//! `html!` escapes all that is put into it, and no page asks it not to.

pub mod arms;
pub mod change;
pub mod create;
pub mod download;
mod experiment;
mod form;
pub mod history;
mod icons;
mod layout;
pub mod list;
mod paging;
mod parts;
pub mod problem;
pub mod results;
pub mod settings;
pub mod sign_in;
pub mod status;
mod terms;

pub use layout::Page;

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
