//! Renders the Standards section: each standard's controls, with the results of the rules that name them.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{Entry, Page, badge, bar};
use crate::grid::count;
use crate::{Status, words};

/// Standards whose names start with one of these are listed first, in this order.
const PROMINENT: [&str; 4] = ["NIST-800-53", "CIS", "STIG", "PCI-DSS"];

/// Renders the section, or returns `None` if no rule names a control.
pub(super) fn render(page: &Page) -> Option<Markup> {
    let mut standards: BTreeMap<_, BTreeMap<&str, Vec<&Entry>>> = BTreeMap::new();
    for entry in &page.entries {
        for (standard, controls) in entry.info.into_iter().flat_map(|info| &info.controls) {
            let rank =
                PROMINENT.iter().position(|name| standard.starts_with(name)).unwrap_or(PROMINENT.len());
            let known = standards.entry((rank, standard)).or_default();
            controls.iter().for_each(|control| known.entry(control).or_default().push(entry));
        }
    }
    let first_rank = standards.keys().next()?.0;
    let (first, others): (Vec<_>, Vec<_>) =
        standards.into_iter().partition(|((rank, _), _)| *rank < PROMINENT.len() || *rank == first_rank);
    Some(html! {
        p.muted.small {
            "Only controls that a rule names are listed, each with the worst result among its rules. "
            "A control can ask for more than its rules check."
        }
        @for ((_, name), controls) in first { (standard(name, controls)) }
    @if !others.is_empty() {
        details.more {
            summary { "Also " (Vec::from_iter(others.iter().map(|((_, name), _)| name.as_str())).join(", ")) }
            @for ((_, name), controls) in others { (standard(name, controls)) }
        }
    }
    })
}

/// Renders one standard, with a link to the rules of each control.
fn standard(name: &str, controls: BTreeMap<&str, Vec<&Entry>>) -> Markup {
    let mut controls: Vec<_> = controls.into_iter().collect();
    controls.sort_by_cached_key(|(control, _)| words::natural_sort_key(control));
    // Entries are sorted with the worst first, so the first gives the control's status.
    let counts = count(controls.iter().map(|(_, entries)| entries[0].row.status()));
    let of = |status| counts.get(&status).unwrap_or(&0);
    html! {
        details.fold.standard {
            summary {
                b { (name) } (bar(&counts))
                span.muted.small {
                    (words::counted(controls.len(), "control")) ": " (of(Status::Fail)) " fail, " (of(Status::Pass)) " pass"
                }
            }
            div.controls {
                @for (control, entries) in &controls {
                    @let numbers = Vec::from_iter(entries.iter().map(|entry| entry.number.to_string()));
                    @let passing = entries.iter().filter(|entry| entry.row.status() == Status::Pass).count();
                    a href="#rules" data-rules=(numbers.join(" ")) data-control={ (name) " " (control) } {
                        span { (control) } span.muted.small { (passing) "/" (entries.len()) " pass" } (badge(entries[0].row.status()))
                    }
                }
            }
        }
    }
}
