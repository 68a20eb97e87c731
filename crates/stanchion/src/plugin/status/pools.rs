//! How far each pool's rollout is, and who holds its pause.

use std::io::{self, Write};

use kube::{Api, Client};
use serde::Serialize;
use stanchion_machine_config::MachineConfigPool;

use crate::objects::list_all;
use crate::terminal::Escaped;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    name: String,
    nodes: u32,
    updated: u32,
    degraded: u32,
    /// Who holds the pause, in words, if it is paused.
    pause: Option<String>,
    problem: String,
}

pub async fn read(client: &Client) -> kube::Result<Vec<Row>> {
    let row = |pool: MachineConfigPool| {
        let conditions = ["RenderDegraded", "NodeDegraded"].map(|name| pool.status.conditions.get(name));
        let degraded = conditions.into_iter().flatten().find(|condition| condition.status == "True");
        Row {
            name: pool.name().into(),
            nodes: pool.status.machine_count,
            updated: pool.status.updated_machine_count,
            degraded: pool.status.degraded_machine_count,
            pause: stanchion_planner::pause::describe(&pool),
            problem: degraded.map(|condition| condition.message.clone()).unwrap_or_default(),
        }
    };
    Ok(list_all(&Api::all(client.clone()), "").await?.into_iter().map(row).collect())
}

pub fn write(rows: &[Row], out: &mut dyn Write) -> io::Result<()> {
    let cells = |row: &Row| {
        let pause = row.pause.clone().unwrap_or_else(|| "-".into());
        [row.name.clone(), format!("{}/{}", row.updated, row.nodes), row.degraded.to_string(), pause]
    };
    super::write_section(["POOL", "UPDATED", "DEGRADED", "PAUSE"], rows.iter().map(cells), out)?;
    let mut degraded = rows.iter().filter(|row| !row.problem.is_empty());
    degraded.try_for_each(|row| writeln!(out, "  {}: {}", Escaped(&row.name), Escaped(&row.problem)))
}
