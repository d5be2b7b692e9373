// A scripted GitHub on a Unix socket. It runs each query against GitHub's published schema, so a field
// that doesn't exist fails here as it would there. Branches are those of a real bare repository, and
// everything else is in `state.json`, which tests edit.
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const http = require("node:http");
const { buildSchema, graphql } = require("graphql");

const [schemaFile, folder] = process.argv.slice(2);
const schema = buildSchema(fs.readFileSync(schemaFile, "utf8"), { assumeValidSDL: true, assumeValid: true });
const git = (...args) => execFileSync("git", ["-C", `${folder}/origin.git`, ...args], { encoding: "utf8" }).trim();
const SITE = "http://github.localhost/acme/shop";

const issue = ({ number }) => ({ number, url: `${SITE}/issues/${number}`, title: "It crashes", body: "", state: "OPEN", labels: page([{ name: "bug" }]) });
const page = (all) => ({ first, last, after }) => {
  if (!((first ?? last) <= 100)) throw new Error("a page has at most 100 nodes");
  const start = last ? Math.max(0, all.length - last) : Number(after ?? 0);
  const nodes = all.slice(start, start + (first ?? last));
  const end = start + nodes.length;
  return { nodes, totalCount: all.length, pageInfo: { hasNextPage: end < all.length, endCursor: nodes.length ? `${end}` : null } };
};

function show(pull) {
  const head = pull.mergedHead ?? git("rev-parse", pull.headRefName);
  git("update-ref", `refs/pull/${pull.number}/head`, head);
  const check = (run) => ({ __typename: "CheckRun", status: "COMPLETED", checkSuite: { databaseId: run.suite ?? 1 }, ...run });
  const checks = (pull.checks ?? []).filter((run) => (run.on ?? head) === head).map(check);
  const comment = (said) => ({ authorAssociation: "MEMBER", viewerDidAuthor: false, author: { __typename: "User", login: "reviewer" }, ...said });
  const thread = (open, at) => ({ id: `${at}`, path: "greeting", line: 1, isResolved: false, ...open, comments: page(open.comments.map(comment)) });
  const commit = { oid: head, checkSuites: page(pull.suites ?? []), statusCheckRollup: checks.length ? { contexts: page(checks) } : null };
  return {
    ...{ id: `${pull.number}`, url: `${SITE}/pull/${pull.number}`, headRefOid: head, isDraft: false, isCrossRepository: false },
    ...{ mergeable: "MERGEABLE", mergeStateStatus: "CLEAN", isInMergeQueue: false, isMergeQueueEnabled: false },
    ...pull,
    reviewRequests: { totalCount: pull.requested ?? 0 },
    latestOpinionatedReviews: page(pull.reviews ?? []),
    reviewThreads: page((pull.threads ?? []).map(thread)),
    comments: page(pull.comments ?? []),
    timelineItems: page(pull.events ?? []),
    commits: page([{ commit }]),
  };
}

function root(state) {
  const pull = (id) => state.pulls[Number(id) - 1];
  const change = (edit) => ({ input }) => (edit(input), {});
  const pinned = ({ pullRequestId, expectedHeadOid }) => {
    const found = pull(pullRequestId);
    if (found.movesTo) git("update-ref", `refs/heads/${found.headRefName}`, found.movesTo);
    if (expectedHeadOid && expectedHeadOid !== show(found).headRefOid) throw new Error("Head branch was modified. Review and try the merge again.");
    return found;
  };
  return {
    repository: {
      ...{ id: "shop", defaultBranchRef: { name: "main" }, isPrivate: false, squashMergeAllowed: true, mergeCommitAllowed: true },
      ...state.repository,
      pullRequest: ({ number }) => show(pull(number)),
      pullRequests: ({ headRefName, ...rest }) => page(state.pulls.filter((one) => one.headRefName === headRefName).map(show).reverse())(rest),
      issue,
      issues: page([issue({ number: 7 })]),
      release: ({ tagName }) => state.releases.find((release) => release.tag_name === tagName),
    },
    createPullRequest: change((input) => {
      if ([...input.title].length > 256) throw new Error("Title is too long (maximum is 256 characters)");
      state.pulls.push({ ...input, number: state.pulls.length + 1, state: "OPEN" });
    }),
    updatePullRequest: change(({ pullRequestId, body }) => (pull(pullRequestId).body = body)),
    closePullRequest: change(({ pullRequestId }) => (pull(pullRequestId).state = "CLOSED")),
    addComment: change(({ subjectId, body }) => (pull(subjectId).comments ??= []).push({ body })),
    addPullRequestReviewThreadReply: change(({ pullRequestReviewThreadId, body }) => pull(1).threads[pullRequestReviewThreadId].comments.push({ body })),
    resolveReviewThread: change(({ threadId }) => (pull(1).threads[threadId].isResolved = true)),
    enqueuePullRequest: change((input) => (pinned(input).isInMergeQueue = true)),
    // As for an administrator, no rule stops it.
    mergePullRequest: change((input) => {
      const found = pinned(input);
      const head = show(found).headRefOid;
      const oid = git("commit-tree", git("merge-tree", "--write-tree", "main", head), "-p", "main", "-m", found.title);
      git("update-ref", "refs/heads/main", oid);
      Object.assign(found, { state: "MERGED", mergedHead: head, mergeCommit: { oid }, method: input.mergeMethod });
    }),
  };
}

async function answer(request, body, state) {
  state.lastHost = request.headers.host;
  if (state.refusals?.length) return state.refusals.shift();
  if (state.hiccups-- > 0) return [502, { message: "Bad Gateway" }];
  if (state.status) return [state.status, { message: "Scripted trouble" }];
  if (request.url.endsWith("/releases")) {
    const url = `${SITE}/releases/tag/${body.tag_name}`;
    state.releases.push({ ...body, url });
    return [201, { html_url: url }];
  }
  return [200, await graphql({ schema, source: body.query, variableValues: body.variables, rootValue: root(state) })];
}

const server = http.createServer(async (request, response) => {
  const body = await require("node:stream/consumers").json(request);
  const state = JSON.parse(fs.readFileSync(`${folder}/state.json`, "utf8"));
  const [status, reply, headers] = await answer(request, body, state);
  fs.writeFileSync(`${folder}/state.json`, JSON.stringify(state));
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(reply));
});
server.listen(`${folder}/github.sock`);
