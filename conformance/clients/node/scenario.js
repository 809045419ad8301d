// Plays the scenario of docs/internals/testing.md with kafkajs.
"use strict";

const process = require("node:process");
const { CompressionTypes, ConfigResourceTypes, ConfigSource, Kafka, Partitioners } = require("kafkajs");

const [address, name, startMillis] = process.argv.slice(2); // the name is the topic's and the group's
const start = Number(startMillis);
const kafka = new Kafka({
  brokers: [address],
  logCreator: () => (entry) => process.stderr.write(JSON.stringify(entry.log) + "\n"),
});
const admin = kafka.admin();
const resource = { type: ConfigResourceTypes.TOPIC, name };

/**
 * @param {string} step
 * @param {string | number | boolean} value
 */
function say(step, value) {
  process.stdout.write(`${step}: ${value}\n`);
}

async function createTopic() {
  say("brokers", (await admin.describeCluster()).brokers.length);
  const topics = [{ topic: name, numPartitions: 2, configEntries: [{ name: "retention.ms", value: "86400000" }] }];
  await admin.createTopics({ topics, waitForLeaders: false });
  say("exists", !(await admin.createTopics({ topics })));
  await admin.createPartitions({ topicPartitions: [{ topic: name, count: 3 }] });
  const configEntries = [{ name: "retention.ms", value: "172800000" }];
  await admin.alterConfigs({ validateOnly: false, resources: [{ ...resource, configEntries }] });
}

/**
 * @param {number} from
 * @param {number} to
 */
async function produce(from, to) {
  const producer = kafka.producer({ idempotent: true, createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  const messages = [];
  for (let i = from; i < to; i++) {
    messages.push({ partition: i % 3, key: `k${i}`, value: `v${i}`, timestamp: `${start + i}`, headers: { n: `${i}` } });
  }
  // An acknowledgement gives only the first offset of each partition's batch.
  for (const ack of await producer.send({ topic: name, messages, compression: CompressionTypes.GZIP })) {
    for (let i = 0; i < messages.length / 3; i++) {
      say(`acked ${ack.partition}`, Number(ack.baseOffset) + i);
    }
  }
  await producer.disconnect();
}

/**
 * Joins the group and prints count records. The consumer is still a member on return.
 * @param {string} step
 * @param {number} count
 * @param {string} [seekTo] where to read partition 0 from, in place of its committed offset
 */
async function read(step, count, seekTo) {
  const consumer = kafka.consumer({ groupId: name, maxWaitTimeInMs: 200 });
  await consumer.subscribe({ topic: name, fromBeginning: true });
  /** @type {Map<number, import("kafkajs").TopicPartitionOffset>} */
  const positions = new Map();
  await new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, (event) => reject(event.payload.error));
    /** @type {import("kafkajs").EachMessageHandler} */
    const eachMessage = async ({ topic, partition, message: m }) => {
      if (count === 0 || (seekTo && partition !== 0)) {
        return;
      }
      say(`${step} ${partition}`, `${m.offset} ${m.key} ${m.value} +${Number(m.timestamp) - start} n=${m.headers?.n}`);
      positions.set(partition, { topic, partition, offset: `${Number(m.offset) + 1}` });
      if (--count === 0) {
        resolve(undefined);
      }
    };
    consumer.run({ autoCommit: false, eachMessage }).catch(reject);
    if (seekTo) {
      consumer.seek({ topic: name, partition: 0, offset: seekTo });
    }
  });
  return { consumer, positions: [...positions.values()] };
}

/** @param {string} step */
async function printOffsets(step) {
  for (const { partition, offset } of (await admin.fetchOffsets({ groupId: name }))[0].partitions) {
    say(`${step} ${partition}`, offset);
  }
}

async function consumeAndCommit() {
  const { consumer, positions } = await read("record", 300);
  await consumer.commitOffsets(positions);
  const [group] = (await admin.describeGroups([name])).groups;
  say("group", `${group.state.toLowerCase()} ${group.members.length}`);
  say("group listed", (await admin.listGroups()).groups.some((g) => g.groupId === name));
  await printOffsets("committed");
  await consumer.disconnect();
}

async function administer() {
  say("partitions", (await admin.fetchTopicMetadata({ topics: [name] })).topics[0].partitions.length);
  const described = await admin.describeConfigs({ resources: [resource], includeSynonyms: false });
  for (const entry of described.resources[0].configEntries) {
    if (entry.configSource === ConfigSource.TOPIC_CONFIG) {
      say("config", `${entry.configName}=${entry.configValue}`);
    }
  }
  await admin.deleteTopicRecords({ topic: name, partitions: [{ partition: 0, offset: "10" }] });
  const [bounds] = (await admin.fetchTopicOffsets(name)).filter((p) => p.partition === 0);
  say("trimmed", bounds.low);
  say("end", bounds.high);
  say("reassignments", (await admin.listPartitionReassignments({})).topics.length);
  await admin.setOffsets({ groupId: name, topic: name, partitions: [{ partition: 0, offset: "20" }] });
  await printOffsets("reset");
  await admin.deleteGroups([name]);
  await admin.deleteTopics({ topics: [name] });
}

async function play() {
  await admin.connect();
  await createTopic();
  await produce(0, 300);
  await consumeAndCommit();
  await produce(300, 303);
  await (await read("resumed", 3)).consumer.disconnect();
  const [found] = (await admin.fetchTopicOffsetsByTimestamp(name, start + 151)).filter((p) => p.partition === 0);
  await (await read("at time", 1, found.offset)).consumer.disconnect();
  await administer();
  await admin.disconnect();
}

play();
