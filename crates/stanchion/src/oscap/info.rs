use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;
use stanchion_scap::{Element, Profile, read_document};

use super::Common;
use crate::terminal::{self, Plain};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stanchion info --profiles ssg-rhcos4-ds.xml")]
pub struct Args {
    /// A data stream, benchmark, tailoring, OVAL or result file
    input: PathBuf,
    /// Describe only this profile
    #[arg(long, value_name = "ID", conflicts_with = "profiles")]
    profile: Option<String>,
    /// Print only the profiles, one on each line: ID:TITLE
    #[arg(long)]
    profiles: bool,
    /// Also list the standards that rules refer to
    #[arg(long)]
    references: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let document = read_document(&args.input)?;
    let root = document.root();
    let kind =
        kind(root).ok_or_else(|| root.error(format!("<{}> is not a kind of SCAP document", root.name())))?;
    let owners = [root]
        .into_iter()
        .chain(root.descendants())
        .filter(|e| matches!(e.name(), "Benchmark" | "Tailoring"));
    let profiles: Vec<_> = owners.flat_map(Profile::all_in).collect();
    let chosen = args.profile.as_deref().map(|typed| Profile::find(&profiles, typed)).transpose();
    let chosen = chosen.map_err(|problem| anyhow!("{}: {problem}", args.input.display()))?;
    terminal::print(|out| {
        if args.profiles {
            return profiles
                .iter()
                .try_for_each(|profile| writeln!(out, "{}:{}", Plain(profile.id), Plain(profile.title())));
        }
        writeln!(out, "Document type: {kind}")?;
        let mut page = Page { out, references: args.references };
        match chosen {
            Some(profile) => page.profile(profile),
            None => page.document(root, 0),
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

fn kind(root: Element) -> Option<&'static str> {
    Some(match root.name() {
        "data-stream-collection" => "Source Data Stream",
        "asset-report-collection" => "Result Data Stream",
        "Benchmark" => "XCCDF Checklist",
        "Tailoring" => "XCCDF Tailoring",
        "oval_definitions" => "OVAL Definitions",
        "oval_results" => "OVAL Results",
        "oval_variables" => "OVAL Variables",
        "cpe-list" => "CPE Dictionary",
        _ => return None,
    })
}

struct Page<'o> {
    out: &'o mut dyn Write,
    references: bool,
}

fn text(element: Element, child: &str) -> String {
    element
        .child(child)
        .map(|child| child.text().split_whitespace().collect::<Vec<_>>().join(" "))
        .unwrap_or_default()
}

fn attribute<'d>(element: Element<'d>, name: &str) -> &'d str {
    element.attribute(name).unwrap_or("(null)")
}

impl Page<'_> {
    fn line(&mut self, depth: usize, text: impl std::fmt::Display) -> io::Result<()> {
        writeln!(self.out, "{}{}", "\t".repeat(depth), Plain(text))
    }

    fn document(&mut self, root: Element, depth: usize) -> io::Result<()> {
        match root.name() {
            "data-stream-collection" => {
                root.named("data-stream").try_for_each(|stream| self.stream(root, stream))
            }
            "asset-report-collection" => self.results(root, depth),
            "Benchmark" => self.benchmark(root, depth),
            "Tailoring" => {
                let hint = root.child("benchmark").and_then(|benchmark| benchmark.attribute("href"));
                self.line(depth, format_args!("Benchmark Hint: {}", hint.unwrap_or("(null)")))?;
                self.profiles(root, depth)
            }
            _ => root.child("generator").into_iter().try_for_each(|generator| {
                self.line(depth, format_args!("OVAL version: {}", text(generator, "schema_version")))?;
                self.line(depth, format_args!("Generated: {}", text(generator, "timestamp")))
            }),
        }
    }

    fn stream(&mut self, collection: Element, stream: Element) -> io::Result<()> {
        self.line(0, "")?;
        for (label, name) in [("Stream", "id"), ("Generated", "timestamp"), ("Version", "scap-version")] {
            self.line(0, format_args!("{label}: {}", attribute(stream, name)))?;
        }
        for (label, list) in
            [("Checklists:", "checklists"), ("Checks:", "checks"), ("Dictionaries:", "dictionaries")]
        {
            self.line(0, label)?;
            for reference in stream.named(list).flat_map(Element::children) {
                self.line(1, format_args!("Ref-Id: {}", attribute(reference, "id")))?;
                let id = reference.prefixed_attribute("href").and_then(|href| href.strip_prefix('#'));
                let component =
                    collection.children().find(|c| list == "checklists" && c.attribute("id") == id);
                let inside = component.into_iter().flat_map(Element::children);
                inside
                    .filter(|root| root.name() != collection.name())
                    .try_for_each(|root| self.document(root, 2))?;
            }
        }
        Ok(())
    }

    fn benchmark(&mut self, benchmark: Element, depth: usize) -> io::Result<()> {
        self.line(depth, format_args!("Status: {}", text(benchmark, "status")))?;
        let date = benchmark.child("status").and_then(|status| status.attribute("date"));
        date.iter().try_for_each(|date| self.line(depth, format_args!("Generated: {date}")))?;
        self.line(depth, format_args!("Resolved: {}", benchmark.flag("resolved") == Ok(Some(true))))?;
        self.profiles(benchmark, depth)?;
        if self.references {
            self.line(depth, "References:")?;
            for reference in benchmark.named("reference") {
                self.line(depth + 1, format_args!("{}: {}", reference.text(), attribute(reference, "href")))?;
            }
        }
        self.line(depth, "Referenced check files:")?;
        let mut seen = std::collections::HashSet::new();
        for reference in benchmark.descendants().filter(|element| element.name() == "check-content-ref") {
            if seen.insert(attribute(reference, "href")) {
                self.line(depth + 1, attribute(reference, "href"))?;
                self.line(
                    depth + 2,
                    format_args!("system: {}", reference.parent().map_or("", |c| attribute(c, "system"))),
                )?;
            }
        }
        self.results(benchmark, depth)
    }

    fn profiles(&mut self, owner: Element, depth: usize) -> io::Result<()> {
        self.line(depth, "Profiles:")?;
        Profile::all_in(owner).try_for_each(|profile| {
            self.line(depth + 1, format_args!("Title: {}", profile.title()))?;
            self.line(depth + 2, format_args!("Id: {}", profile.id))
        })
    }

    fn profile(&mut self, profile: Profile) -> io::Result<()> {
        self.line(0, "Profile")?;
        self.line(1, format_args!("Title: {}", profile.title()))?;
        self.line(1, format_args!("Id: {}", profile.id))?;
        self.line(0, "")?;
        self.line(1, format_args!("Description: {}", text(profile.element, "description")))
    }

    fn results(&mut self, owner: Element, depth: usize) -> io::Result<()> {
        for result in owner.descendants().filter(|element| element.name() == "TestResult") {
            self.line(depth, format_args!("Result ID: {}", attribute(result, "id")))?;
            let profile = result.child("profile").map_or("(default)", |profile| attribute(profile, "idref"));
            self.line(depth + 1, format_args!("Source profile: {profile}"))?;
            self.line(depth + 1, format_args!("Evaluation started: {}", attribute(result, "start-time")))?;
            self.line(depth + 1, format_args!("Evaluation finished: {}", attribute(result, "end-time")))?;
        }
        Ok(())
    }
}
