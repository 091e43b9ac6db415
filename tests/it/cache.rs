//! The cache: what it spares, that it is never wrong, and `topo clean`.

use std::process::Stdio;

use crate::support::registry::Registry;
use crate::support::{Folder, column, noise, reference, wait_until};

const BUILD: &str = "topo build t.yml --no-load";
/// Enough for a layer of its own.
const LARGE: usize = 17 << 20;

fn with_two_binaries() -> Folder {
    let folder = Folder::with_own_cache();
    folder.write("base_images/app/image.yml", "files: {/bin: bin}").write("t.yml", "services: {app: {command: [a]}}");
    folder.write("base_images/app/bin/mongod", noise(1, LARGE)).write("base_images/app/bin/mongos", noise(2, LARGE));
    folder
}

#[test]
fn only_what_changed_is_packed_uploaded_or_loaded() {
    let (folder, registry) = (with_two_binaries(), Registry::open());
    let step = |uploads: usize| {
        let before = registry.blobs_uploaded();
        let ran = folder.run(&format!("topo build t.yml >/dev/null; topo push --json --registry {}", registry.host));
        registry.assert_holds(&ran.exits(0).json());
        assert_eq!(registry.blobs_uploaded() - before, uploads);
        ran
    };
    step(5).says("Packing mongod").says("Packing mongos");
    step(0).never_says("Packing").never_says("Loading");
    folder.ok("cd base_images/app; cp -r bin copy; rm -r bin; mv copy bin");
    step(0).never_says("Packing");
    folder.write("t.yml", "services: {app: {command: [b]}}");
    step(2).never_says("Packing").never_says("Loading app");
    folder.write("base_images/app/bin/mongos", noise(3, LARGE));
    step(4).says("Packing mongos").never_says("Packing mongod");
}

#[test]
fn a_file_rewritten_with_its_size_and_time_is_noticed() {
    let folder = Folder::with_payload(100);
    let mut seen = Vec::new();
    for byte in ["a", "b", "c", "d"] {
        let rewrite = format!(
            "touch -r payload time; printf {byte} | dd of=payload conv=notrunc status=none; touch -r time payload"
        );
        // Twice, so that the second build leaves a stamp for the next rewrite to get past.
        let digest =
            column(&folder.json(&format!("{rewrite}; {BUILD} >/dev/null; sleep 0.1; {BUILD}"))["images"], "digest")
                .remove(0);
        assert!(!seen.contains(&digest));
        seen.push(digest);
    }
}

#[test]
fn a_damaged_cache_is_rebuilt() {
    let folder = Folder::with_payload(100_000);
    let built = folder.json(BUILD);
    let damages = [
        "for f in topo-blobs/*; do touch -r $f ../time; printf X | dd of=$f bs=1 seek=50 conv=notrunc status=none; touch -r ../time $f; done",
        "truncate -s 10 topo-blobs/*",
        "rm topo-blobs/*",
        "sed -i 's/sha256:[0-7]/sha256:f/g' topo-notes/*",
        "set -- topo-notes/*; for f; do cp $1 ../note; cp ../note $f; done",
    ];
    for damage in damages {
        let registry = Registry::open();
        folder.ok(&format!("cd $TOPO_CACHE_DIR; {damage}"));
        assert_eq!(folder.json(&format!("topo push --registry {}", registry.host)), built, "{damage}");
        registry.assert_holds(&built);
    }
}

#[tokio::test]
async fn rot_that_no_stamp_shows_is_caught_on_the_way_out() {
    use futures_util::StreamExt;
    use topo::oci::{Digest, Store, archive};

    let folder = Folder::with_own_cache();
    let (store, digest) = (std::sync::Arc::new(Store::open(&folder.cache).unwrap()), Digest::of("whole"));
    let mut file = store.scratch_file().unwrap();
    std::io::Write::write_all(&mut file, b"wh0le").unwrap();
    store.add_blob(file, &digest).unwrap();
    let chunks: Vec<_> = archive::blob_stream(store.clone(), digest, 5).collect().await;
    assert!(matches!(chunks[..], [Err(_)]) && !store.has_blob(&digest));
}

/// If this fails after a dependency changed, say in CHANGELOG.md that digests changed.
#[test]
fn digests_are_the_same_on_every_machine_and_core_count() {
    let folder = Folder::with_payload(0);
    folder.write("payload", (0..1_000_000u64).map(|number| format!("{} ", number * number % 9973)).collect::<String>());
    for cores in ["taskset -c 0", ""] {
        let built = folder.json(&format!("topo clean >/dev/null; {cores} {BUILD}"));
        assert_eq!(
            built["images"][0]["digest"],
            "sha256:1b3056b33625905ba10b6b25e289aa2c5be0adb3596805f9c3a557d953fff9f7"
        );
    }
}

#[test]
fn clean_reports_and_frees_only_what_is_topos() {
    let folder = Folder::with_payload(0);
    folder.write("payload", noise(fastrand::u64(..), 100_000));
    let image = reference(&folder.json("topo build t.yml"), "app");
    folder.ok("echo mine >$TOPO_CACHE_DIR/mine");
    let reported = folder.json("topo clean --dry-run")["bytes"].as_u64().unwrap();
    assert!(reported > 100_000);
    folder.run("flock --shared $TOPO_CACHE_DIR/topo-store.lock topo clean").exits(4).says("another topo");
    assert_eq!(folder.json("topo clean")["bytes"], reported);
    assert_eq!(folder.ok("find $TOPO_CACHE_DIR -type f -size +0 -printf %f"), "mine");

    folder.ok(&format!("docker image inspect {image}; topo clean --images"));
    folder.run(&format!("docker image inspect {image}")).exits(1);
}

#[test]
fn clean_removes_what_a_killed_run_left_and_spares_a_live_one() {
    let folder = Folder::with_small_topology("killed", 11);
    let containers = || folder.ok("docker ps --quiet --filter name=topo-killed").lines().count();
    let mut run = folder.command("echo $$ >pid; exec topo smoke killed").stderr(Stdio::null()).spawn().unwrap();
    wait_until("the run is up", || containers() == 2);
    folder.ok("topo clean --keep-cache");
    assert_eq!(containers(), 2);

    folder.ok("kill -9 $(<pid)");
    run.wait().unwrap();
    folder.ok("topo clean --keep-cache");
    assert_eq!(folder.ok("(docker ps -a; docker network ls; docker volume ls) | grep -c topo-killed || true"), "0\n");
}
