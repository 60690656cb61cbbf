// node opcua_cycle.js URL FOLDER [USER PASSWORD]: three jobs through node-opcua, and what it saw as JSON.
const ua = require("node-opcua-client");
const { OPCUACertificateManager } = require("node-opcua-certificate-manager");

const [url, folder, userName, password] = process.argv.slice(2);
const node = (path) => `ns=1;s=VisionSystem${path}`;
const AUTOMATIC = ".VisionStateMachine.AutomaticModeStateMachine";

async function main() {
  const client = ua.OPCUAClient.create({
    endpointMustExist: false,
    connectionStrategy: { maxRetry: 0 },
    clientCertificateManager: new OPCUACertificateManager({ rootFolder: folder, automaticallyAcceptUnknownCertificate: true }),
    ...(userName && { securityMode: "SignAndEncrypt", securityPolicy: "Basic256Sha256" }),
  });
  await client.connect(url);
  const session = await client.createSession(userName && { type: ua.UserTokenType.UserName, userName, password });
  const ns = (await session.readNamespaceArray()).indexOf("http://opcfoundation.org/UA/MachineVision");
  const struct = async (type, id) => ({
    dataType: "ExtensionObject",
    value: await session.constructExtensionObject(ua.coerceNodeId(`ns=${ns};i=${type}`), { id }),
  });
  const number = (dataType, value) => ({ dataType, value });
  const call = async (path, method, ...inputArguments) => {
    const answer = await session.call({ objectId: node(path), methodId: node(`${path}.${method}`), inputArguments });
    if (!answer.statusCode.isGood()) throw new Error(`${method}: ${answer.statusCode}`);
    await ua.promoteOpaqueStructure(session, answer.outputArguments.map((value) => ({ value })));
    return answer.outputArguments.map((each) => each.value);
  };
  const start = async (part, recipe, measurement = "") =>
    call(AUTOMATIC, "StartSingleJob", await struct(3015, measurement), await struct(3004, part), await struct(3002, recipe),
      await struct(3003, ""), { dataType: "Variant", arrayType: ua.VariantArrayType.Array, value: [] });
  const state = async (path) => (await session.read({ nodeId: node(`${path}.CurrentState`), attributeId: 13 })).value.value.text;

  const subscription = await session.createSubscription2({ requestedPublishingInterval: 20, publishingEnabled: true });
  const selectClauses = ["JobId", "PartId", "ResultState", "ResultContent"].map((name) => ({
    typeDefinitionId: "i=2041", browsePath: [{ namespaceIndex: ns, name }], attributeId: 13,
  }));
  const events = await subscription.monitor({ nodeId: node(""), attributeId: ua.AttributeIds.EventNotifier },
    { filter: new ua.EventFilter({ selectClauses }), queueSize: 10 }, ua.TimestampsToReturn.Both);
  const nextEvent = () => new Promise((resolve) => events.once("changed", async (fields) => {
    await ua.promoteOpaqueStructure(session, fields.map((value) => ({ value })));
    const [job, part, resultState, content] = fields.map((each) => each.value);
    resolve({ job: job.id, part: part.id, state: resultState, code: content[0].value, verdict: content[1].value });
  }));

  const seen = { states: [await state(".VisionStateMachine"), await state(AUTOMATIC)], jobs: [], events: [] };
  const paging = [number("UInt32", 0), number("UInt32", 0), number("Int32", 0)];
  const listed = await call(".RecipeManagement", "GetRecipeListFiltered", await struct(3002, "*"), await struct(3003, ""),
    number("Int32", 2), ...paging);
  seen.recipes = listed[3].map((each) => each.id);
  seen.unknown = (await start("X", "no such"))[1];
  await call(".RecipeManagement", "PrepareRecipe", await struct(3002, "stud"), await struct(3013, ""));
  for (const [part, recipe] of [["A", ""], ["B", "1"], ["C", "missing"]]) {
    const event = nextEvent();
    seen.jobs.push((await start(part, recipe))[0].id);
    seen.events.push(await event);
  }
  const id = await struct(3021, seen.jobs[1]);
  seen.byId = (await call(".ResultManagement", "GetResultById", id, number("Int32", 0)))[1].partId.id;
  seen.components = (await call(".ResultManagement", "GetResultComponentsById", id, number("Int32", 0)))[6].id;
  const filters = await Promise.all([3015, 3004, 3002, 3013, 3008, 3008, 3003, 3016].map((type) => struct(type, "")));
  const completed = await call(".ResultManagement", "GetResultListFiltered", number("Int32", 1), ...filters, ...paging);
  seen.completed = completed[3].map((each) => each.partId.id);
  await call(".VisionStateMachine", "Halt", number("Int32", 0), { dataType: "String", value: "" });
  seen.halted = [await state(".VisionStateMachine"), (await start("D", "1"))[1]];
  console.log(JSON.stringify(seen));
  await client.disconnect();
}

main().then(() => process.exit(0), (error) => { console.error(error); process.exit(1); });
