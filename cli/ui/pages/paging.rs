//! Long lists are searched and cut into pages here, so that a browser gets only what it shows.

use banditd::words::count;
use maud::{Markup, html};

use super::icons::Icon;
use crate::ui::link::Link;
use crate::ui::params::Params;

pub struct Paged<T> {
    pub shown: Vec<T>,
    query: String,
    matches: usize,
    page: usize,
    size: usize,
}

impl<T> Paged<T> {
    /// Keeps the items whose names have all the words of the search, in any letter case.
    pub fn of(items: Vec<T>, name: impl Fn(&T) -> &str, params: &Params, size: usize) -> Paged<T> {
        let (query, words) = (params.get("q").to_owned(), params.get("q").to_lowercase());
        let is_match = |item: &T| {
            words.split_whitespace().all(|word| name(item).to_lowercase().contains(word))
        };
        let items: Vec<T> = items.into_iter().filter(is_match).collect();
        let matches = items.len();
        let page = params.get("page").parse().unwrap_or(1).clamp(1, matches.div_ceil(size).max(1));
        let shown = items.into_iter().skip((page - 1) * size).take(size).collect();
        Paged { shown, query, matches, page, size }
    }

    /// `kept` are the other parameters of the page.
    pub fn search(&self, label: &str, kept: &[(&str, &str)]) -> Markup {
        html! {
            form.search role="search" {
                @for (key, value) in kept { input type="hidden" name=(key) value=(value); }
                (Icon::Search)
                input type="search" name="q" value=(self.query) placeholder=(label)
                    aria-label=(label) autocomplete="off";
            }
        }
    }

    pub fn footer(&self, link: Link) -> Markup {
        let to = |page: usize| link.clone().with("q", &self.query).with("page", &page.to_string());
        let skipped = (self.page - 1) * self.size;
        let [first, last, all] = [skipped + 1, skipped + self.shown.len(), self.matches];
        html! {
            @if all == 0 && !self.query.is_empty() {
                p.nothing { "Nothing matches “" (self.query) "”." }
            } @else if all > self.size {
                nav.pages aria-label="Pages" {
                    span { (count(first as f64)) "–" (count(last as f64)) " of " (count(all as f64)) }
                    @if first > 1 { a.button href=(to(self.page - 1)) { "Previous" } }
                    @if last < all { a.button href=(to(self.page + 1)) { "Next" } }
                }
            }
        }
    }
}
