//! The Evergreen script, end to end, and the workflow in the docs.

use serde_json::Value;

use crate::support::antithesis::{API_KEY, Mock};
use crate::support::registry::Registry;
use crate::support::{Folder, project_path};

#[test]
fn the_evergreen_script_smokes_pushes_and_launches_only_a_patch_that_asks() {
    let (folder, mock) = (Folder::with_small_topology("ci", 10), Mock::start());
    let key = r#"{"private_key": "planted"}"#;
    let registry = Registry::with_passwords(&folder, &[("_json_key", key)]);
    folder.append("topologies/ci/topology.yml", "  workload: {image: shell}\n").write("topo.yml", "ca_file: ca.pem");
    folder
        .write_script("test_composer/good/anytime_a.sh", "#!/bin/bash\ntrue")
        .write_script("test_composer/bad/anytime_a.sh", "#!/bin/bash\nfalse");
    folder.ok("topo ci");
    folder.run("topo ci").exits(2).says("already exists");
    let task = |expansions: &str| {
        folder.run(&format!(
            "ANTITHESIS_BASE_URL={} topology=ci antithesis_repo={} antithesis_repo_key='{key}' antithesis_api_key={API_KEY} \
             antithesis_test_composer_dir=good branch_name=master task_name=my_task author_email=dev@example.com \
             {expansions} bash evergreen/antithesis_image_build_and_push.sh",
            mock.url, registry.host
        ))
    };
    let has_tag =
        |tag: &str| ["shell", "ci"].iter().all(|name| registry.manifests_stored().contains(&format!("{name}:{tag}")));

    task("is_patch=true schedule_antithesis_tests=true antithesis_test_composer_dir=bad")
        .exits(1)
        .says("nothing was pushed");
    assert!(registry.requests().is_empty() && folder.ok("tar -tf antithesis_logs.tgz").contains("ci-node1/output.log"));

    task("schedule_antithesis_tests=true").exits(0).never_says("planted");
    assert!(has_tag("evergreen-latest-master") && !has_tag("evergreen-patch"));
    task("is_patch=true antithesis_build_type=asan").exits(0);
    assert!(has_tag("evergreen-asan-patch") && mock.tenant().runs.is_empty());

    task("is_patch=true schedule_antithesis_tests=true antithesis_endpoint=mongo antithesis_params=custom.duration=1")
        .exits(0)
        .never_says("planted");
    let tenant = mock.tenant();
    assert_eq!((tenant.runs.len(), tenant.launch_requests[0].0.as_str()), (1, "/api/v1/launch/mongo"));
    let sent =
        ["antithesis.description", "antithesis.report.recipients", "custom.duration"].map(|key| &tenant.runs[0][key]);
    assert_eq!(sent, ["Patch Test: my_task for evergreen-patch", "dev@example.com", "1"]);
}

#[test]
fn the_evergreen_function_passes_every_expansion_that_the_script_reads() {
    let read = |name: &str| std::fs::read_to_string(project_path("evergreen").join(name)).unwrap();
    let project: Value = serde_yaml::from_str(&read("antithesis.yml")).unwrap();
    let passed = &project["functions"]["antithesis image build and push"][0]["params"]["include_expansions_in_env"];
    let mut passed: Vec<&str> = passed.as_array().unwrap().iter().filter_map(Value::as_str).collect();
    let script = read("antithesis_image_build_and_push.sh");
    let expansion = regex_lite::Regex::new(r"\$\{(\w+):[-+?]").unwrap();
    let mut used: Vec<&str> = expansion.captures_iter(&script).map(|found| found.get(1).unwrap().as_str()).collect();
    used.sort();
    used.dedup();
    passed.sort();
    assert_eq!(passed, used);
}

#[test]
fn the_documented_workflow_passes_actionlint() {
    let page = std::fs::read_to_string(project_path("docs/ci.md")).unwrap();
    let workflow =
        page.split("```yaml\n").find(|block| block.starts_with("# .github/")).unwrap().split("```").next().unwrap();
    let folder = Folder::new();
    folder.write("good.yml", workflow).write("bad.yml", workflow.replace("runs-on", "run-on"));
    folder.ok("actionlint good.yml");
    folder.run("actionlint bad.yml").exits(1);
}
