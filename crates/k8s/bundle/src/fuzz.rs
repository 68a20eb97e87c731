//! Fuzz targets; see docs/reference/fuzzing.md. Each says whether its input got past the parser.

use stanchion_import::ResultReader;
use stanchion_oval::Detail;
use stanchion_probes::System;
use stanchion_render::{Values, describe, render};
use stanchion_scap::{Content, Plan, Request, ResultWriter, parse_document};

use crate::{checklist, parse};

/// A data stream, all the way from a bundle's objects to a result file that is read back.
pub fn stream(bytes: &[u8]) -> bool {
    let Ok(content) = Content::from_bytes("input", bytes.to_vec()) else { return false };
    let is_parsed = parse(&content, "bundle").is_ok();
    let profile = content
        .benchmark()
        .ok()
        .flatten()
        .and_then(|benchmark| Some(benchmark.profiles().last()?.id.to_owned()));
    let Ok(plan) = Plan::new(&content, &Request { profile, ..Request::default() }) else { return false };
    let is_listed = checklist(&plan).is_ok();
    let system = System::of_files([("/a".to_owned(), Ok("a=1\n".to_owned()))].into());
    let Ok(scan) = plan.scan(&system.probes()) else { return false };
    let mut arf = Vec::new();
    ResultWriter::new(&scan, &Default::default(), Detail::Full).arf(&mut arf).expect("enough memory");
    let arf = parse_document("arf", arf).expect("a well-formed result");
    ResultReader::new(describe).read(arf.root()).is_ok() && is_parsed && is_listed
}

/// A fix, rendered and read as objects.
pub fn template(bytes: &[u8]) -> bool {
    let values = Values::from([("var_a".into(), "1,2 é".into()), ("var_b".into(), "5".into())]);
    render("fix", &String::from_utf8_lossy(bytes), &values, &Default::default()).is_ok()
}

#[test]
#[ignore = "needs python3"]
fn the_seeds_get_past_the_parser() {
    stanchion_testkit::replay("stream", stream);
    stanchion_testkit::replay("template", template);
}
