//! Pushing to a real registry.

use crate::mongodb::{shell, wait_until_formed};
use crate::support::registry::Registry;
use crate::support::{Folder, column, one_cluster_at_a_time, reference};

#[test]
fn what_was_pushed_starts_the_cluster_in_an_engine_that_lacks_it() {
    let (folder, registry) = (Folder::new(), Registry::open());
    // A variable makes these images this test's own, so that removing them disturbs no other.
    folder.ok("topo init pushed --all; echo 'env: {PUSHED: 1}' >>base_images/mongo-binaries/image.yml");
    folder.append("base_images/workload/image.yml", "  PUSHED: 1\n");
    let pushed = folder.json(&format!("topo push pushed --registry {}/team", registry.host));

    let _alone = one_cluster_at_a_time();
    for (name, digest) in column(&pushed["images"], "name").iter().zip(column(&pushed["images"], "digest")) {
        let (local, remote) = (reference(&pushed, name), format!("{}/team/{name}", registry.host));
        folder.run(&format!("docker rmi {local}"));
        folder.run(&format!("docker image inspect {local}")).exits(1);
        folder.ok(&format!("skopeo copy --insecure-policy --src-tls-verify=false docker://{remote}@{digest} docker-archive:image.tar:{local}
             docker load -i image.tar; rm image.tar"));
    }
    let _down = folder.finally("cd extracted; docker-compose down --timeout 1");
    folder.ok(&format!(
        "mkdir extracted; crane export {}/team/{} - | tar -xC extracted",
        registry.host,
        reference(&pushed, "pushed")
    ));
    assert!(folder.ok("docker-compose version --short").starts_with("1.29"));
    folder.ok("cd extracted; docker-compose up -d");
    wait_until_formed(&folder);
    assert_eq!(shell(&folder, "db.c.insertOne({}, {writeConcern: {w: 3}}).acknowledged"), "true");
}

#[test]
fn push_sends_the_recorded_build_and_moves_a_tag_only_when_asked() {
    let (folder, registry) = (Folder::with_small_topology("small", 0), Registry::open());
    let push = format!("topo push --registry {}", registry.host);
    folder.run(&push).exits(2).says("nothing has been built");
    folder.write("symbols", "one");
    let built = folder.json("topo build small --no-load --debug-symbols symbols --out elsewhere");
    assert_eq!(folder.json(&push), built);
    let tags = || folder.ok(&format!("crane ls {}/small | sort", registry.host));
    assert_eq!(tags().trim(), built["images"][1]["tag"]);

    let uploaded = registry.blobs_uploaded();
    folder.ok(&format!("{push} --tag nightly"));
    assert_eq!(registry.blobs_uploaded(), uploaded);
    assert!(tags().contains("nightly"));

    let ran = folder.write("symbols", "two").run(&format!("{push} small --json"));
    let config = reference(&ran.exits(0).says("with the recorded options").json(), "small");
    assert_eq!(folder.ok(&format!("crane export {}/{config} - | tar -xO debug/symbols", registry.host)), "two");
    folder.ok(&format!("crane validate --remote {0}/{config}; skopeo copy --insecure-policy --src-tls-verify=false docker://{0}/shell:nightly oci:copy", registry.host));
}
