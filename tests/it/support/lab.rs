//! The topology in `tests/lab`, and schedules for it.

use serde_json::Value;

use super::{Folder, Ran, project_path};

pub struct Lab(pub Folder);

impl Lab {
    /// Each test gives it its own name and subnet.
    pub fn new(name: &str, subnet: u8, nodes: usize) -> Self {
        let folder = Folder::new();
        folder.ok(&format!("cp -r '{}'/. .; mv topologies/lab topologies/{name}", project_path("tests/lab").display()));
        let path = format!("topologies/{name}/topology.yml");
        let topology = folder.read(&path).replace("count: 5", &format!("count: {nodes}"));
        folder.write(&path, topology + &format!("network: {{subnet: 10.22.{subnet}.0/24}}\n"));
        folder.ok(&format!("topo build {name}"));
        Self(folder)
    }

    pub fn replay(&self, lines: &str) -> Ran {
        self.write_steps(lines);
        self.0.run("topo replay steps.yml")
    }

    /// A line `SERVICE: WORDS => ANSWER` runs `lab.py` there and expects the answer. Any other is a step.
    pub fn write_steps(&self, lines: &str) {
        let step = |line: &str| {
            let Some((question, answer)) = line.split_once(" => ") else { return format!("  - {line}\n") };
            let (service, words) = question.split_once(": ").unwrap();
            let words = words.replace(' ', ", ");
            format!("  - run: {{service: {service}, exec: [python3, /lab.py, {words}], output: '<{answer}>'}}\n")
        };
        let steps: String = lines.lines().map(str::trim).filter(|line| !line.is_empty()).map(step).collect();
        self.0.write("steps.yml", format!("version: 1\nsteps:\n{steps}"));
    }

    pub fn results(&self) -> Value {
        serde_json::from_str(&self.0.ok("cat runs/*/latest/results.json")).unwrap()
    }

    /// The names of the latest run's properties that have `status`, sorted.
    pub fn properties(&self, status: &str) -> Vec<String> {
        let results = self.results();
        let chosen = results["properties"].as_array().unwrap().iter().filter(|property| property["status"] == status);
        let mut names: Vec<String> = chosen.map(|property| property["name"].as_str().unwrap().into()).collect();
        names.sort();
        names
    }
}
