//! Which of a setup's files and variables reach the bundle.

use crate::support::Folder;

const BUILD: &str = "topo build setup --config-only --no-load --out bundle";

#[test]
fn the_shipped_env_file_holds_only_what_compose_will_read() {
    let folder = Folder::new();
    let env = "\u{feff}# OLD=planted\r\nexport HOST=db # planted\r\nURL=\"http://${HOST}\r\n/x\" # planted\r\nLEVEL=planted\r\nLEVEL='a $b'\r\n\
               PASSED=1\r\nIN_FILE=2\r\nBARE=3\r\nKEY=planted\r\nDERIVED=${KEY}\r\nCOMPOSE_PROFILES=on\r\n";
    folder.write("setup/.env", env).write("setup/a.env", "A=${IN_FILE}\nBARE\n");
    folder.write(
        "setup/compose.yml",
        "name: n\nservices: {a: {image: 'x:1', profiles: ['on'], env_file: a.env, environment: ['U=$URL', 'L=${LEVEL}', PASSED]}}",
    );
    folder.ok(BUILD);
    let kept = "HOST=db\nURL=\"http://${HOST}\n/x\"\nLEVEL='a $b'\nPASSED=1\nIN_FILE=2\nBARE=3\nCOMPOSE_PROFILES=on\n";
    assert_eq!(folder.read("bundle/.env"), kept);
    let config =
        |place: &str| folder.ok(&format!("cd {place}; docker compose config --format json")).replace("\\r", "");
    assert_eq!(config("bundle"), config("setup"));
    folder.run("topo lint setup").says("nothing uses KEY").says("nothing uses DERIVED").never_says("uses LEVEL");

    folder.ok("topo init copy --from setup; grep KEY=planted topologies/copy/.env");
    folder.write("setup/compose.yml", "services: {a: {image: 'x:1', env_file: .env}}").ok(BUILD);
    assert!(folder.read("bundle/.env").contains("KEY=planted"));
}

#[test]
fn absolute_mounts_are_compared_by_whole_components() {
    let folder = Folder::new();
    for (path, code) in
        [("/dev/shm", 0), ("/tmp", 0), ("/devel", 1), ("/system/x", 1), ("/process", 1), ("/tmp/../home", 1)]
    {
        folder.write("compose.yml", format!("services: {{a: {{image: 'x:1', volumes: ['{path}:/m']}}}}"));
        folder.run("topo lint .").exits(code).says(["host-mount", "outside-mount"][code as usize]);
        folder.write(
            "compose.yml",
            format!("services: {{a: {{image: 'x:1', volumes: ['v:/vol']}}}}\nvolumes: {{v: {{driver_opts: {{o: bind, device: {path}}}}}}}"),
        );
        folder.run("topo lint .").exits(code);
    }
}

#[test]
fn a_link_that_leads_out_of_the_setup_is_not_followed() {
    let workload = "workload: {image: 'x:1'}";
    for (link, file, text) in [
        ("conf", "compose.yml", "services: {a: {image: 'x:1', volumes: ['./conf:/c']}}".to_owned()),
        (
            "conf/in",
            "compose.yml",
            "services: {a: {image: 'x:1', volumes: ['./conf:/c', './conf/in/file:/f']}}".to_owned(),
        ),
        (
            "conf",
            "compose.yml",
            "services: {a: {image: 'x:1', env_file: [{path: conf/file, required: false}]}}".to_owned(),
        ),
        ("conf", "compose.yml", "services: {a: {image: 'x:1'}}\nx-topo: {files: {/c: conf}}".to_owned()),
        ("conf", "compose.yml", "services: {a: {build: conf}}".to_owned()),
        ("base_images/app/dist", "compose.yml", "services: {a: {image: app}}".to_owned()),
        ("scripts/lib", "topology.yml", format!("services: {{{workload}}}")),
        ("test_composer/t/helper_lib", "topology.yml", format!("services: {{{workload}}}\ntest_composer: [t]")),
    ] {
        let folder = Folder::new();
        folder
            .write("outside/file", "A=planted")
            .write("outside/Dockerfile", "FROM scratch")
            .write(&format!("setup/{file}"), text);
        folder.write("setup/base_images/app/image.yml", "files: {/app: dist}");
        folder.ok(&format!("mkdir -p $(dirname setup/{link}); ln -s \"$PWD/outside\" setup/{link}"));
        let ran = folder.run(&format!("cd setup; topo build {file} --no-load"));
        assert!(matches!(ran.says("leads out of the").code, Some(1 | 2)), "{link}: {ran:#?}");
        assert!(!folder.has("setup/build"));
    }
}

#[test]
fn a_link_inside_the_setup_or_in_a_flag_is_followed() {
    let folder = Folder::new();
    folder.write("setup/real/file", "inside").write("outside/file", "named by a flag");
    folder.ok("mkdir setup/conf; ln -s \"$PWD/setup/real\" setup/conf/in; ln -s ../outside setup/out");
    folder.write("setup/compose.yml", "services: {a: {image: 'x:1', volumes: ['./conf:/c', './conf/in/file:/f']}}");
    folder.ok(&format!("{BUILD} --add-file /extra=setup/out; test ! -L bundle/conf/in"));
    assert_eq!([folder.read("bundle/conf/in/file"), folder.read("bundle/extra/file")], ["inside", "named by a flag"]);
}
