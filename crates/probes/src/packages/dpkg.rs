use stanchion_oval::{Datatype, Item, Problem, Query, Sink, Value};

use crate::Probes;
use crate::probes::Answer;

const STATUS: &str = "/var/lib/dpkg/status";

pub(crate) fn dpkg_info(probes: &Probes, query: &Query, sink: &mut Sink) -> Answer {
    let read = || {
        let status = probes.system.root.read_text(STATUS)?;
        installed(&status.ok_or_else(|| format!("there is no dpkg database at {STATUS}"))?)
    };
    for item in probes.debs.get_or_init(read).as_ref().map_err(Clone::clone)? {
        if query.selects(item)? {
            sink.push(item.clone());
        }
    }
    Ok(())
}

fn installed(status: &str) -> Result<Vec<Item>, Problem> {
    let lines: Vec<_> = status.trim_start_matches('\u{feff}').lines().collect();
    let mut items = Vec::new();
    for stanza in lines.split(|line| line.is_empty()).filter(|stanza| !stanza.is_empty()) {
        let field = |name: &str| {
            let mut fields = stanza.iter().filter_map(|line| line.split_once(':'));
            fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
        };
        let damaged = |missing| {
            format!("{STATUS} is damaged: the entry after {} packages has no {missing}", items.len())
        };
        let name = field("Package").ok_or_else(|| damaged("Package"))?;
        let state =
            field("Status").and_then(|status| status.split(' ').nth(2)).ok_or_else(|| damaged("Status"))?;
        if matches!(state, "not-installed" | "config-files") {
            continue;
        }
        let full = field("Version").ok_or_else(|| damaged("Version"))?;
        let (epoch, rest) = full.split_once(':').unwrap_or(("0", full));
        let (version, release) = rest.rsplit_once('-').unwrap_or((rest, ""));
        let item = Item::default().with("name", name).with("arch", field("Architecture").unwrap_or(""));
        let item = item.with("epoch", epoch).with("release", release).with("version", version);
        items.push(item.with("evr", Value::Typed(Datatype::DebianEvr, format!("{epoch}:{rest}").into())));
    }
    if items.is_empty() { Err(format!("{STATUS} is damaged: it lists no package")) } else { Ok(items) }
}
