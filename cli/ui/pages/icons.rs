//! Line drawings on a grid of 16. Each stands beside words, so a screen reader skips it.

use maud::{Markup, Render, html};

#[derive(Clone, Copy)]
pub enum Icon {
    Bars,
    Check,
    Clock,
    Close,
    Download,
    Edit,
    File,
    Flag,
    Info,
    Leave,
    More,
    Off,
    Pin,
    Play,
    Plus,
    Reset,
    Search,
    Stop,
    Trash,
    Trend,
    Unplugged,
    Warning,
}

impl Render for Icon {
    fn render(&self) -> Markup {
        const RING: &str = "M8 1.75a6.25 6.25 0 1 0 .01 0z";
        let (has_ring, path) = match self {
            Icon::Bars => (false, "M3 13.5v-4M8 13.5v-11M13 13.5v-7"),
            Icon::Check => (true, "M5.3 8.2l1.9 1.9 3.5-4"),
            Icon::Clock => (true, "M8 4.7V8l2.2 1.4"),
            Icon::Close => (false, "M4 4l8 8M12 4l-8 8"),
            Icon::Download => (false, "M8 2v8.5M4.5 7L8 10.5 11.5 7M2.5 13.5h11"),
            Icon::Edit => (false, "M2.5 13.5l.6-3.1 7.9-7.9 2.5 2.5-7.9 7.9zM9.5 4l2.5 2.5"),
            Icon::File => (false, "M3.5 1.8H9l3.5 3.5v8.9h-9zM9 1.8v3.5h3.5M6 8.5h4M6 11h4"),
            Icon::Flag => (false, "M3.5 14V2.5h9l-2 3.2 2 3.3h-9"),
            Icon::Info => (true, "M8 7.5V11M8 5v.1"),
            Icon::Leave => (false, "M6.5 2.5h-4v11h4M10.5 5l3 3-3 3M13.5 8H6"),
            Icon::More => {
                (false, "M3 7.5a.5.5 0 1 0 .01 0zM8 7.5a.5.5 0 1 0 .01 0zM13 7.5a.5.5 0 1 0 .01 0z")
            }
            Icon::Off => (true, "M3.6 3.6l8.8 8.8"),
            Icon::Pin => (false, "M5 2h6M6 2v4.2L3.8 9.8h8.4L10 6.2V2M8 9.8v4.5"),
            Icon::Play => (false, "M4.5 2.8v10.4L13 8z"),
            Icon::Plus => (false, "M8 3v10M3 8h10"),
            Icon::Reset => (false, "M2.8 9.5A5.4 5.4 0 1 0 4 4.3L2.5 6M2.5 2.5V6H6"),
            Icon::Search => (false, "M7 2.5a4.5 4.5 0 1 0 .01 0zM10.3 10.3l3.4 3.4"),
            Icon::Stop => (true, "M6.2 6.2h3.6v3.6H6.2z"),
            Icon::Trash => (false, "M2.5 4.2h11M6 4.2V2.3h4v1.9M4 4.2l.6 9.5h6.8l.6-9.5"),
            Icon::Trend => (false, "M1.8 11.8L6 7.5l2.7 2.7 5.3-5.7M10.3 4.3h3.9v3.9"),
            Icon::Unplugged => (false, "M6 1.8v3M10 1.8v3M4 4.8h8v2.7a4 4 0 0 1-8 0zM8 11.5v2.7"),
            Icon::Warning => (false, "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1"),
        };
        html! {
            svg.icon viewBox="0 0 16 16" aria-hidden="true" {
                @if has_ring { path d=(RING) {} }
                path d=(path) {}
            }
        }
    }
}
