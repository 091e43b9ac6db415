// The commands. They run beside each other under faults, so each checks only what must hold
// whatever the others are doing.

const GROUPS = 20;
const ACCOUNTS = 10;
const OPENING_BALANCE = 100;

// Declared by the first command, so that one that is never reached is noticed.
const CHECKS = {
  findMatches: always("A find returns only documents that match its filter"),
  insertsStay: always("Acknowledged inserts can be read"),
  updateCounts: always("An update changes no more documents than it matches"),
  groupsAreSound: always("An aggregation's groups are ordered and their means lie in range"),
  totalHolds: always("A transaction sees no money made or lost"),
  snapshotRepeats: always("Two reads at one cluster time agree"),
  snapshotIsWhole: always("A snapshot holds no part of a transaction"),
  collectionsValidate: always("Collections pass validation"),
  membersAgree: always("The members of a set converge"),
};
const NEED_REPLICATION = ["totalHolds", "snapshotRepeats", "snapshotIsWhole", "membersAgree"];

function randomDocument() {
  return {
    _id: ObjectId(),
    group: Random.randInt(GROUPS),
    value: Random.randInt(1000),
    tags: times(between(0, 4), () => randomText(6)),
    text: randomText(pick([10, 100, 4000])),
  };
}

function findAll(db, collection, options) {
  const command = Object.assign({ find: collection, batchSize: 1000, singleBatch: true }, options);
  return run(db, command).cursor;
}

// Upserts, so that repeating a write whose reply was lost does no harm.
function insertOnce(db, collection, documents) {
  const updates = documents.map((document) => ({ q: { _id: document._id }, u: { $setOnInsert: document }, upsert: true }));
  run(db, { update: collection, updates, writeConcern: MAJORITY });
}

function totalBalance(accounts) {
  return accounts.reduce((total, account) => total + account.balance, 0);
}

const commands = {
  prepareCollection() {
    const applies = (name) => !CLUSTER.standalone || !NEED_REPLICATION.includes(name);
    Object.keys(CHECKS).filter(applies).forEach((name) => CHECKS[name].declare());
    RETRIED.declare();
    for (const collection of CLUSTER.routers.length ? ["items", "accounts"] : []) {
      withDatabase((db) => {
        run(db.getSiblingDB("admin"), { enableSharding: "test" });
        run(db.getSiblingDB("admin"), { shardCollection: `test.${collection}`, key: { _id: "hashed" } });
      });
    }
    const items = times(200, randomDocument);
    const accounts = times(ACCOUNTS, (_, id) => ({ _id: id, balance: OPENING_BALANCE }));
    withDatabase((db) => {
      run(db, { createIndexes: "items", indexes: [{ key: { group: 1, value: 1 }, name: "by_group" }] });
      insertOnce(db, "items", items);
      insertOnce(db, "accounts", accounts);
    });
  },

  find() {
    const filter = { group: Random.randInt(GROUPS), value: { $gte: Random.randInt(1000) } };
    const readConcern = { level: pick(["local", "majority"]) };
    const found = withDatabase((db) => findAll(db, "items", { filter, readConcern, limit: between(1, 100) }).firstBatch);
    const strays = found.filter((item) => item.group !== filter.group || item.value < filter.value.$gte);
    CHECKS.findMatches.check(strays.length === 0, { filter, strays });
  },

  insert() {
    // No other command deletes from this group.
    const documents = times(between(1, 50), () => Object.assign(randomDocument(), { group: GROUPS }));
    const others = times(between(1, 50), randomDocument);
    withDatabase((db) => {
      try {
        run(db, { insert: "items", documents: documents.concat(others), ordered: false, writeConcern: MAJORITY });
      } catch (error) {
        if (error.code !== ErrorCodes.DuplicateKey) throw error;
        // An earlier attempt got partway.
        insertOnce(db, "items", documents);
      }
    });
    const filter = { _id: { $in: documents.map((document) => document._id) } };
    // A deposed primary may lag behind for a while, but the documents cannot be gone for good.
    CHECKS.insertsStay.inTheEnd(() => withDatabase((db) => {
      const found = findAll(db, "items", { filter, readConcern: { level: "majority" } }).firstBatch;
      if (found.length !== documents.length) throw new NotYet(`${found.length} of ${documents.length} acknowledged inserts are there`);
    }));
  },

  update() {
    const change = pick([{ $inc: { value: between(-5, 5) } }, { $set: { text: randomText(200) } }, { $addToSet: { tags: randomText(2) } }]);
    const updates = [{ q: { group: Random.randInt(GROUPS), value: { $lt: Random.randInt(1000) } }, u: change, multi: true }];
    const reply = withDatabase((db) => run(db, { update: "items", updates, writeConcern: MAJORITY }));
    CHECKS.updateCounts.check(reply.nModified <= reply.n, { matched: reply.n, changed: reply.nModified });
  },

  remove() {
    const least = Random.randInt(1000);
    const deletes = [{ q: { group: Random.randInt(GROUPS), value: { $gte: least, $lt: least + 200 } }, limit: 0 }];
    withDatabase((db) => run(db, { delete: "items", deletes, writeConcern: MAJORITY }));
  },

  aggregate() {
    const pipeline = [
      { $match: { value: { $gte: Random.randInt(1000) } } },
      { $group: { _id: "$group", least: { $min: "$value" }, mean: { $avg: "$value" }, most: { $max: "$value" } } },
      { $sort: { _id: 1 } },
    ];
    const groups = withDatabase((db) => run(db, { aggregate: "items", pipeline, cursor: {} }).cursor.firstBatch);
    const isSound = (group, index) => group.least <= group.mean && group.mean <= group.most && (index === 0 || groups[index - 1]._id < group._id);
    CHECKS.groupsAreSound.check(groups.every(isSound), { groups });
  },

  // A transfer that is repeated after an unknown outcome is just another transfer.
  transaction() {
    const amount = between(1, 20);
    const updates = [-amount, amount].map((change) => ({ q: { _id: Random.randInt(ACCOUNTS) }, u: { $inc: { balance: change } } }));
    const accounts = withDatabase((db) => {
      const session = { lsid: { id: UUID() }, txnNumber: NumberLong(1), autocommit: false };
      const step = (database, command) => run(database, Object.assign(command, session));
      const admin = db.getSiblingDB("admin");
      try {
        step(db, { update: "accounts", updates, startTransaction: true, readConcern: { level: "snapshot" } });
        const seen = step(db, { find: "accounts" }).cursor.firstBatch;
        step(admin, { commitTransaction: 1, writeConcern: MAJORITY });
        return seen;
      } catch (error) {
        // Otherwise its locks would block every other transfer for a minute.
        admin.runCommand(Object.assign({ abortTransaction: 1 }, session));
        throw error;
      }
    });
    CHECKS.totalHolds.check(totalBalance(accounts) === ACCOUNTS * OPENING_BALANCE, { accounts });
  },

  fsync() {
    retry(() => withMember(randomMember(), (db) => run(db.getSiblingDB("admin"), { fsync: 1 })));
  },

  pointInTimeRead() {
    const [first, second] = withDatabase((db) => {
      const read = (readConcern) => findAll(db, "accounts", { sort: { _id: 1 }, readConcern });
      const now = read({ level: "snapshot" });
      // A snapshot may be from before the accounts were opened.
      if (now.firstBatch.length < ACCOUNTS) throw new NotYet("the snapshot lacks some accounts");
      sleep(between(0, 1000));
      return [now.firstBatch, read({ level: "snapshot", atClusterTime: now.atClusterTime }).firstBatch];
    });
    CHECKS.snapshotRepeats.check(tojson(first) === tojson(second), { first, second });
    CHECKS.snapshotIsWhole.check(totalBalance(first) === ACCOUNTS * OPENING_BALANCE, { accounts: first });
  },

  validateCollections() {
    retry(() => withMember(randomMember(), (db) => {
      for (const { name } of run(db, { listCollections: 1, nameOnly: true }).cursor.firstBatch) {
        const reply = run(db, { validate: name });
        CHECKS.collectionsValidate.check(reply.valid, { name, host: db.getMongo().host, errors: reply.errors });
      }
    }));
  },

  membersConverge() {
    for (const replicaSet of CLUSTER.sets) {
      CHECKS.membersAgree.inTheEnd(() => retry(() => {
        const members = membersOf(replicaSet);
        const hashes = members.map((host) => withMember(host, (db) => run(db, { dbHash: 1 }).md5));
        if (new Set(hashes).size > 1) throw new NotYet(`the data of ${members} differs: ${hashes}`);
      }));
    }
  },
};

commands[_getEnv("TEST_COMMAND")]();
