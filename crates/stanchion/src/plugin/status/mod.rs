//! `status`: one screen of what Stanchion is doing in a cluster.

mod guards;
mod pools;
mod suites;

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use kube::Client;
use serde::Serialize;
use tokio::time::Instant;

use crate::connect::{ClusterArgs, block_on};
use crate::objects::in_words;
use crate::terminal::{self, DIM, Plain, Style};

const POLL: Duration = Duration::from_secs(2);
/// Finding protected objects takes a request for each kind in the cluster.
const SLOW_POLL: Duration = Duration::from_secs(30);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stanchion status -n openshift-compliance --watch")]
pub struct Args {
    /// Print again whenever something changes
    #[arg(short, long)]
    watch: bool,
    /// How to print the status
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Style,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    namespace: String,
    scans: Vec<suites::Row>,
    pools: Vec<pools::Row>,
    guards: Vec<guards::Guard>,
    freeze_policies: Vec<guards::Policy>,
    protected_objects: Vec<guards::Protected>,
    /// What could not be read, and so is missing above.
    unreadable: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = args.cluster.connect().await?;
        client.apiserver_version().await.map_err(in_words)?;
        let (mut protected, mut searched, mut shown) =
            (guards::protected(&client).await, Instant::now(), Vec::new());
        loop {
            let status = read(&client, protected.clone()).await;
            let text = args.output.render(&status, |out| write(&status, out))?;
            if !args.watch {
                terminal::print(|out| out.write_all(&text))?;
                return Ok(ExitCode::SUCCESS);
            }
            if text != shown {
                let separator = match args.output {
                    Style::Table if io::stdout().is_terminal() => CLEAR_SCREEN,
                    Style::Table | Style::Yaml if !shown.is_empty() => "---\n",
                    _ => "",
                };
                match io::stdout().write_all(&[separator.as_bytes(), &text].concat()) {
                    Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
                    written => written?,
                }
                shown = text;
            }
            tokio::time::sleep(POLL).await;
            if searched.elapsed() > SLOW_POLL {
                (protected, searched) = (guards::protected(&client).await, Instant::now());
            }
        }
    })
}

/// Few people may read everything, so a part that fails leaves the others.
async fn read(client: &Client, (protected_objects, gap): (Vec<guards::Protected>, Option<String>)) -> Status {
    fn part<T>(name: &str, rows: kube::Result<Vec<T>>, unreadable: &mut Vec<String>) -> Vec<T> {
        rows.unwrap_or_else(|error| {
            if !matches!(&error, kube::Error::Api(status) if status.code == 404) {
                unreadable.push(format!("{name}: {:#}", in_words(error)));
            }
            Vec::new()
        })
    }
    let (scans, pools, guards, policies) = tokio::join!(
        suites::read(client),
        pools::read(client),
        guards::guards(client),
        guards::policies(client)
    );
    let mut unreadable = Vec::from_iter(gap);
    Status {
        namespace: client.default_namespace().into(),
        scans: part("suites", scans, &mut unreadable),
        pools: part("pools", pools, &mut unreadable),
        guards: part("guards", guards, &mut unreadable),
        freeze_policies: part("freeze policies", policies, &mut unreadable),
        protected_objects,
        unreadable,
    }
}

fn write(status: &Status, out: &mut dyn Write) -> io::Result<()> {
    match status.scans.is_empty() {
        true => writeln!(
            out,
            "Found no suite in namespace {}; choose another with -n, or start one with bind.",
            Plain(&status.namespace)
        )?,
        false => suites::write(&status.scans, out)?,
    }
    pools::write(&status.pools, out)?;
    guards::write(&status.guards, &status.freeze_policies, &status.protected_objects, out)?;
    for (index, part) in status.unreadable.iter().enumerate() {
        writeln!(out, "{}{DIM}Cannot read {}{DIM:#}", if index == 0 { "\n" } else { "" }, Plain(part))?;
    }
    Ok(())
}

/// A table after a blank line, unless it has no rows.
fn section<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    terminal::table(header, &rows, out)
}
