// Prints, as a JSON list, the errors and warnings that Khronos's validator finds in one .glb or .gltf.
const { readFile } = require("node:fs/promises");
const { dirname, join } = require("node:path");
const { validateBytes } = require("gltf-validator");

const file = process.argv[2];
const read = async (path) => new Uint8Array(await readFile(path));
const externalResourceFunction = (uri) => read(join(dirname(file), decodeURIComponent(uri)));
const describe = ({ code, pointer, message }) => `${code} ${pointer ?? ""}: ${message}`;
const WARNING = 1;

read(file)
  .then((bytes) => validateBytes(bytes, { externalResourceFunction, maxIssues: 0 }))
  .then(({ issues }) => issues.messages.filter(({ severity }) => severity <= WARNING).map(describe))
  .catch((error) => [String(error)])
  .then((problems) => console.log(JSON.stringify(problems)));
