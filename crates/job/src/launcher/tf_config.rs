//! TensorFlow's description of a cluster. The chief and the workers are the job's ranks.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Launcher, Placement, host_of, is_loopback};
use crate::Result;
use crate::environment::{Environment, MAX_SIZE};

const VARIABLE: &str = "TF_CONFIG";

/// The addresses of one type of task, by index.
type Tasks<'a> = BTreeMap<u32, &'a str>;

pub(super) fn detect(env: &Environment) -> Result<Option<Placement>> {
    let Some(text) = env.text(VARIABLE) else { return Ok(None) };
    let config = serde_json::from_str(&text).map_err(|why| format!("not JSON: {why}"));
    config.and_then(|config| read(&config)).map_err(|why| env.invalid(VARIABLE, why))
}

fn read(config: &Value) -> Result<Option<Placement>, String> {
    if !config.is_object() {
        return Err("not a JSON object".to_owned());
    }
    // A worker that may come and go is told only of itself and of the parameter servers.
    let is_sparse = is_empty(&config["cluster"]) && !is_empty(&config["sparseCluster"]);
    let cluster = &config[if is_sparse { "sparseCluster" } else { "cluster" }];
    if !cluster.is_object() && !cluster.is_null() {
        return Err("`cluster` is not an object".to_owned());
    }
    let Some((kind, index)) = task(&config["task"])? else {
        let client = Placement { launcher: Launcher::TfConfig, ..Placement::default() };
        return Ok((!is_empty(cluster)).then_some(client));
    };
    let tf_task = Some(format!("/job:{kind}/replica:0/task:{index}"));
    // The evaluator is a cluster of its own, whether or not `cluster` lists it.
    if kind == "evaluator" || is_empty(cluster) {
        return Ok(Some(Placement { tf_task, ..Placement::new(Launcher::TfConfig, (0, 1)) }));
    }
    // A sparse cluster lists only a worker under its own index.
    if (!is_sparse || kind == "worker") && !tasks(cluster, kind)?.contains_key(&index) {
        return Err(format!("`task` is {kind} {index}, which the cluster does not list"));
    }

    let chiefs = [tasks(cluster, "chief")?, tasks(cluster, "master")?];
    let chiefs: Vec<_> = chiefs.into_iter().flat_map(Tasks::into_values).collect();
    if chiefs.len() > 1 {
        return Err("the cluster has more than one chief".to_owned());
    }
    let rank = match kind {
        "chief" | "master" => Some(0),
        "worker" => Some(index + chiefs.len() as u32),
        _ => None,
    };
    let mut place =
        Placement { launcher: Launcher::TfConfig, rank, tf_task, ..Placement::default() };

    let workers = tasks(cluster, "worker")?;
    let has_gaps = !workers.keys().copied().eq(0..workers.len() as u32);
    if !is_sparse && !has_gaps {
        let members: Vec<_> = chiefs.into_iter().chain(workers.into_values()).collect();
        place.size = Some(members.len() as u32).filter(|size| *size > 0);
        place.name = members.first().map(|leader| format!("tf-config.{leader}"));
        place.hosts = members.into_iter().map(host_of).collect();
        place.name_is_local = place.hosts.first().is_some_and(|leader| is_loopback(leader));
    }
    Ok(Some(place))
}

fn task(task: &Value) -> Result<Option<(&str, u32)>, String> {
    if is_empty(task) {
        return Ok(None);
    }
    let kind = task["type"].as_str().ok_or("`task.type` is missing or not a string")?;
    let index = match &task["index"] {
        Value::Null if matches!(kind, "chief" | "master" | "evaluator") => Some(0),
        Value::String(text) => parse_index(text),
        other => parse_index(&other.to_string()),
    };
    Ok(Some((kind, index.ok_or("`task.index` is missing or not an index")?)))
}

fn tasks<'a>(cluster: &'a Value, kind: &str) -> Result<Tasks<'a>, String> {
    let tasks = match &cluster[kind] {
        Value::Null => Some(Tasks::new()),
        Value::Array(list) => {
            (0..).zip(list).map(|(index, it)| Some((index, it.as_str()?))).collect()
        }
        Value::Object(map) => {
            map.iter().map(|(index, it)| parse_index(index).zip(it.as_str())).collect()
        }
        _ => None,
    };
    tasks.ok_or_else(|| format!("the cluster's {kind:?} is not a list of addresses"))
}

fn parse_index(text: &str) -> Option<u32> {
    text.trim().parse().ok().filter(|index| *index < MAX_SIZE)
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(serde_json::Map::is_empty)
}
