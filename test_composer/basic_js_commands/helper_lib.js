// Connections, retries and random data, shared by every command.

const CLUSTER = JSON.parse(cat("/scripts/cluster.json"));
const MAJORITY = { w: "majority", wtimeout: 15000 };
const PATIENCE_MS = 1000 * Number(_getEnv("TEST_PATIENCE_SECONDS") || 300);

Random.setRandomSeed(Number(_getEnv("TEST_SEED")));

// What elections, migrations, partitions and restarts look like from a client.
const PASSING_ERRORS = new Set([
  "CallbackCanceled", "ConflictingOperationInProgress", "CursorKilled", "CursorNotFound",
  "ExceededTimeLimit", "FailedToSatisfyReadPreference", "HostNotFound", "HostUnreachable",
  "Interrupted", "InterruptedAtShutdown", "InterruptedDueToReplStateChange", "LockBusy",
  "LockTimeout", "MaxTimeMSExpired", "MigrationConflict", "NetworkInterfaceExceededTimeLimit",
  "NetworkTimeout", "NoSuchTransaction", "NotPrimaryNoSecondaryOk", "NotPrimaryOrSecondary",
  "NotWritablePrimary", "NotYetInitialized", "ObjectIsBusy", "PrimarySteppedDown", "QueryPlanKilled",
  "ReadConcernMajorityNotAvailableYet", "ShutdownInProgress", "SnapshotTooOld",
  "SnapshotUnavailable", "SocketException", "StaleChunkHistory", "StaleConfig", "StaleDbVersion",
  "StaleEpoch", "WriteConcernFailed", "WriteConflict",
  "MultipleErrorsOccurred", "NoProgressMade", "PooledConnectionsDropped", "RemoteResultsUnavailable",
  "TransactionExceededLifetimeLimitSeconds",
].map((name) => ErrorCodes[name]));
// The shell is older than the servers, and has no names for these.
Object.values({
  AdmissionQueueOverflow: 433, ConnectionError: 384, ConnectionPoolExpired: 317,
  InterruptedDueToStorageChange: 355, MigrationBlockingOperationCoordinatorCleaningUp: 406,
  PooledConnectionAcquisitionExceededTimeLimit: 407, PooledConnectionAcquisitionRejected: 450,
  RateLimitExceeded: 449, ResourceExhausted: 402, ShardCannotRefreshDueToLocksHeld: 343,
  TemporarilyUnavailable: 365, TransactionParticipantFailedUnyield: 413, UpdatesStillPending: 412,
}).forEach((code) => PASSING_ERRORS.add(code));

// Thrown by a step that found the cluster not yet as it should become.
class NotYet extends Error {}

// An assertion in the Antithesis SDK's protocol. helper_run.sh passes these lines on.
class Assertion {
  constructor(kind, message) {
    const location = { class: "", function: "", file: "helper_commands.js", begin_line: 0, begin_column: 0 };
    this.fields = { assert_type: kind.toLowerCase(), display_type: kind, must_hit: true, message, id: message, location };
  }

  emit(hit, condition, details) {
    print(`SDK ${JSON.stringify({ antithesis_assert: Object.assign({ hit, condition, details }, this.fields) })}`);
  }

  declare() {
    this.emit(false, false, null);
  }

  // A violation also fails the command, so that it shows where nothing reads assertions.
  check(condition, details) {
    this.emit(true, Boolean(condition), condition ? null : details);
    if (!condition) throw new Error(`violated: ${this.fields.message}: ${tojsononeline(details)}`);
  }

  // Holds unless `step` is still throwing NotYet when patience runs out.
  inTheEnd(step) {
    try {
      step();
    } catch (error) {
      if (!(error instanceof NotYet)) throw error;
      this.check(false, { reason: error.message });
    }
    this.check(true);
  }
}

function always(message) {
  return new Assertion("Always", message);
}

const RETRIED = new Assertion("Sometimes", "A command meets a fault and tries again");

function mayPass(error) {
  return error instanceof NotYet
    || PASSING_ERRORS.has(error.code)
    || (error.errorLabels || []).length > 0
    || isNetworkError(error)
    || /couldn't connect|can't connect|connect failed|could not find host|not connected/i.test(error.message);
}

// Runs `step` until it ends without an error that faults explain. Steps must be safe to repeat.
function retry(step) {
  const deadline = Date.now() + PATIENCE_MS;
  for (let pause = 100; ; pause = Math.min(2 * pause, 2000)) {
    try {
      return step();
    } catch (error) {
      if (!mayPass(error) || Date.now() > deadline) throw error;
      RETRIED.emit(true, true, null);
      print(`trying again after: ${error.message.split("\n")[0]}`);
      sleep(pause);
    }
  }
}

// Runs a command, and throws on any kind of failure, with the server's code.
function run(db, command) {
  const reply = db.runCommand(command);
  const failure = reply.ok ? (reply.writeErrors || [])[0] || reply.writeConcernError : reply;
  if (!failure) return reply;
  const error = new Error(`${Object.keys(command)[0]} failed: ${tojsononeline(failure)}`);
  throw Object.assign(error, { code: failure.code, errorLabels: reply.errorLabels });
}

function withConnection(address, step) {
  const connection = new Mongo(address);
  try {
    const { user, password } = CLUSTER.login || {};
    if (user) connection.getDB("admin")._authOrThrow({ user, pwd: password, mechanism: "SCRAM-SHA-256" });
    return step(connection);
  } finally {
    connection.close();
  }
}

// Calls `step` with the test database, on a new connection for each attempt.
function withDatabase(step) {
  const address = () => (CLUSTER.routers.length ? pick(CLUSTER.routers) : CLUSTER.address);
  return retry(() => withConnection(address(), (connection) => step(connection.getDB("test"))));
}

// Calls `step` with the test database as one member has it.
function withMember(host, step) {
  return withConnection(host, (connection) => {
    connection.setSecondaryOk();
    return step(connection.getDB("test"));
  });
}

function membersOf(replicaSet) {
  return replicaSet.config.members.map((member) => member.host).filter((host) => !replicaSet.paused.includes(host));
}

function randomMember() {
  return CLUSTER.standalone || pick(membersOf(pick(CLUSTER.sets)));
}

function between(least, most) {
  return least + Random.randInt(most - least + 1);
}

function pick(choices) {
  return choices[Random.randInt(choices.length)];
}

function times(count, make) {
  return Array.from({ length: count }, make);
}

function randomText(longest) {
  return times(between(1, longest), () => pick("abcdefghijklmnopqrstuvwxyz")).join("");
}
