//! Turns a model checker's trace, in the format of MET and Remix, into a schedule. What each action
//! means is in the topology's `model.yml.tera`.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Expect, Schedule, Step, VERSION};
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::json::{entries, items};
use crate::base::template::Renderer;
use crate::base::yaml::{Document, Node};
use crate::plan::{MODEL_FILE, Plan};

pub struct Trace {
    pub file: String,
    header: Value,
    ids: Vec<String>,
    /// Each step's action, and what the trace says of it.
    pub steps: Vec<(String, Value)>,
}

/// As the model's template sees it.
#[derive(Clone, Serialize)]
struct Server<'a> {
    id: &'a str,
    name: &'a str,
    /// From 1.
    number: usize,
    before: Map<String, Value>,
    after: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rendered {
    steps: Value,
    expect: IndexMap<String, Value>,
}

impl Trace {
    pub fn read(path: &Path) -> Result<Self> {
        let file = files::shown(path);
        let whole: Value = serde_json::from_str(&files::read_text(path)?).or_input(&file)?;
        let refuse = |element: usize, why: &str| Error::input(format!("{file}: element {element}: {why}"));
        let ids: Vec<String> = serde_json::from_value(whole[0]["server_id"].clone())
            .map_err(|_| refuse(0, "a trace is an array that begins with `server_num` and a list `server_id`"))?;
        let step = |(number, element): (usize, &Value)| {
            let [(action, step)] = entries(element).filter(|(key, _)| *key != "Step").collect::<Vec<_>>()[..] else {
                return Err(refuse(number, "expected `Step` and one action"));
            };
            let is_server = |id: &Value| ids.iter().any(|known| id == known);
            match [&step["nodeId"]].into_iter().chain(peer_ids(step)).find(|id| !is_server(id)) {
                Some(id) => {
                    Err(refuse(number, &format!("`nodeId` and `peerId` must be in `server_id`, and {id} is not")))
                }
                None if !step["variables"].is_object() => Err(refuse(number, "expected the model's `variables`")),
                None => Ok((action.clone(), step.clone())),
            }
        };
        let steps = items(&whole).iter().enumerate().skip(1).map(step).collect::<Result<Vec<_>>>()?;
        if steps.is_empty() {
            return Err(Error::input(format!("{file} has no steps")));
        }
        Ok(Self { header: whole[0].clone(), file, ids, steps })
    }

    /// It ends at the first step that the model cannot enforce, and says why.
    pub fn schedule(&self, plan: &Plan) -> Result<Schedule> {
        let model = plan.model.as_ref().ok_or_else(|| Error::input(format!("{} has no {MODEL_FILE}", plan.name)))?;
        let names: Vec<&str> =
            plan.services.iter().filter(|service| service.faults).map(|service| service.name.as_str()).collect();
        if names.len() != self.ids.len() {
            return Err(Error::input(format!(
                "{} has {} servers, and {} has {}",
                self.file,
                self.ids.len(),
                plan.name,
                names.len()
            )));
        }
        let mut renderer = Renderer::default();
        renderer.compile(&model.file, &model.text)?;
        let (mut steps, mut before) = (Vec::new(), &Value::Null);
        for ((action, step), number) in self.steps.iter().zip(1..) {
            let own = |variables, id: &str| {
                entries(variables).filter_map(|(name, all)| Some((name.clone(), all.get(id)?.clone()))).collect()
            };
            let server = |((id, name), number): ((&String, &&str), usize)| {
                json!(Server { id, name, number, before: own(before, id), after: own(&step["variables"], id) })
            };
            let servers: Vec<Value> = self.ids.iter().zip(&names).zip(1..).map(server).collect();
            let find = |id: &Value| servers.iter().find(|server| server["id"] == *id);
            renderer.set("header", &self.header).set("number", &number).set("action", action).set("step", step);
            renderer.set("servers", &servers).set("node", &find(&step["nodeId"]));
            renderer.set("peers", &peer_ids(step).iter().map(find).collect::<Vec<_>>());

            let name = format!("step {number}, {}", action.escape_debug());
            match renderer.render(&model.file, &model.text) {
                Ok(text) => steps.extend(read_rendered(&model.file, text, name)?),
                Err(error) => {
                    let why = error.message.lines().next().unwrap_or_default();
                    steps.push(Step::Abandon(why.split_once(": ").map_or(why, |(_, cause)| cause).into()));
                    break;
                }
            }
            before = &step["variables"];
        }
        let mut ids = HashMap::new();
        if let Some((at, (keys, why))) =
            steps.iter().enumerate().find_map(|(at, step)| Some((at, step.problem(&mut ids)?)))
        {
            steps.splice(at.., [Step::Abandon(format!("the model gives a step that cannot be taken: {keys}: {why}"))]);
        }
        Ok(Schedule { version: VERSION, topology: Some(plan.name.clone()), steps, ..Schedule::default() })
    }
}

fn peer_ids(step: &Value) -> &[Value] {
    if step["peerId"].is_string() { std::slice::from_ref(&step["peerId"]) } else { items(&step["peerId"]) }
}

fn read_rendered(file: &str, text: String, name: String) -> Result<Vec<Step>> {
    let document = Document::parse(format!("{file}, as rendered for {name}"), text)?;
    let Rendered { steps, expect } = document.typed()?;
    let root = Node::of_value(&json!({"version": VERSION, "steps": items(&steps)}), &document.root.origin);
    let mut document = Document::of_node(document.file, document.text, root);
    let mut steps = Schedule::parse(&mut document)?.steps;
    for step in &mut steps {
        if let Step::Run(run) = step {
            run.prerequisite.get_or_insert(true);
        }
    }
    steps.push(Step::Expect(Expect { name, state: expect, timeout: None }));
    Ok(steps)
}
