# Include this file in an Evergreen project, and add a task for each topology.
# YAML anchors do not cross files, so tasks that extend the template belong here.

functions:
  # The runner needs Docker with Compose. topo and micromamba are single files: keep both in a
  # tarball in your own bucket, or put them in the distro and drop this function.
  "fetch topo":
    - command: s3.get
      params:
        aws_key: ${aws_key}
        aws_secret: ${aws_secret}
        bucket: ${topo_bucket}
        remote_file: ${topo_tarball}
        extract_to: topo-tools

  "antithesis image build and push":
    - command: subprocess.exec
      type: test
      params:
        working_dir: src
        binary: bash
        args: [evergreen/antithesis_image_build_and_push.sh]
        add_to_path: ["${workdir}/topo-tools"]
        # Through the environment, so that no secret is on a command line or in a script's text.
        include_expansions_in_env:
          # What to build
          - topology
          - suite
          - resmoke_args
          - mongo_repo
          - mongo_bin
          - debug_symbols
          - libvoidstar
          - antithesis_test_composer_dir
          # Where to push
          - antithesis_repo
          - antithesis_repo_key
          - antithesis_image_tag
          - antithesis_build_type
          - branch_name
          - is_patch
          # How to launch
          - schedule_antithesis_tests
          - antithesis_tenant
          - antithesis_endpoint
          - antithesis_params
          - antithesis_api_key
          - antithesis_api_user
          - antithesis_api_password
          - author_email
          - task_name

  "save antithesis logs":
    - command: s3.put
      params:
        aws_key: ${aws_key}
        aws_secret: ${aws_secret}
        bucket: ${topo_bucket}
        local_file: src/antithesis_logs.tgz
        remote_file: ${project}/${version_id}/${task_id}-${execution}/antithesis_logs.tgz
        content_type: application/gzip
        display_name: Smoke test logs
        permissions: private
        visibility: signed
        optional: true

# This runs after a failed task too. If the project already has a `post`, move the call there.
post:
  - func: "save antithesis logs"

parameters:
  - key: schedule_antithesis_tests
    value: "false"
    description: Launch an Antithesis run for each antithesis task of this patch. Keep to one or two.

variables:
  - &antithesis_task_template
    name: antithesis_task_template
    tags: [antithesis]
    exec_timeout_secs: 5400

tasks:
  - <<: *antithesis_task_template
    name: antithesis_sharded_cluster
    commands:
      - command: git.get_project
        params: { directory: src }
      - func: "fetch topo"
      - func: "antithesis image build and push"
        vars:
          topology: sharded_cluster
          antithesis_test_composer_dir: basic_js_commands

  # Run this after the task that compiles the server, and unpack its binaries into src/dist-test.
  - <<: *antithesis_task_template
    name: antithesis_concurrency_sharded_replication
    tags: [antithesis_suite]
    commands:
      - command: git.get_project
        params: { directory: src }
      - func: "fetch topo"
      - func: "antithesis image build and push"
        vars:
          suite: concurrency_sharded_replication
          resmoke_args: --runAllFeatureFlagTests
          mongo_bin: dist-test

buildvariants:
  # On the master branch, this moves evergreen-latest-master each night.
  - name: antithesis
    display_name: Antithesis
    cron: "0 4 * * *"
    run_on: [ubuntu2204-large]
    tasks: [.antithesis]
