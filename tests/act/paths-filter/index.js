// A pull request is compared with its base. A push is compared with `base`, or else with the default branch.
const fs = require("fs");
const git = (...words) => require("child_process").execFileSync("git", words, { encoding: "utf8" });
const event = JSON.parse(fs.readFileSync(process.env.GITHUB_EVENT_PATH));

let base = event.pull_request?.base.sha || process.env.INPUT_BASE || event.repository.default_branch;
if ([process.env.GITHUB_REF, process.env.GITHUB_REF_NAME].includes(base)) {
  base = event.created ? event.repository.default_branch : event.before;
}
git("fetch", "--quiet", "--depth=100", "origin", base, process.env.GITHUB_SHA);
const changed = git("diff", "--name-only", "FETCH_HEAD...HEAD").split("\n");
for (const [, name, folder] of process.env.INPUT_FILTERS.matchAll(/(\w+): *(\S+)\*\*/g)) {
  fs.appendFileSync(process.env.GITHUB_OUTPUT, `${name}=${changed.some((path) => path.startsWith(folder))}\n`);
}
