# yaml-language-server: $schema=../../schemas/cases.schema.json
flow: flow.ts:docs
setup: project
kwargs: { units: [alpha] }

cases:
  # Scenarios: the verdicts steer the flow, and every other task gives its example.
  - name: review-repairs-then-passes
    verdicts:
      - { task: review, output: { approved: false, missing: [whisper] } }
      - { task: review, output: { approved: true, missing: [] } }
    expect:
      reached: [summarize, review, revise, report]
      attempts: { review: 2, revise: 1 }
      haltedAt: null

  - name: three-refusals-go-to-a-person
    verdicts:
      - { task: review, output: { approved: false, missing: [whisper] }, times: 3 }
    expect:
      attempts: { review: 3, revise: 2 }
      notReached: [report]
      haltedAt: approval

  - name: summary-gives-up-after-one-retry
    verdicts:
      - { task: summarize, rateLimited: true }
      - { task: summarize, error: the model is down }
    expect:
      error: the model is down
      attempts: { summarize: 2 }
      notReached: [review]

  # A golden: agents play their tapes, functions run, and the files that they leave are compared.
  - name: notes-and-report
    kwargs: { units: [alpha, beta] }
    deck: ../../../tapes/cases/notes-and-report
    git: true
    expected: expected
    expect:
      value: { file: report.md, modules: 2 }
      git: { created: [notes/alpha.md, notes/beta.md, report.md], modified: [], commits: 0 }
      security: {}
      benchmark: { calls: 10% }

  # Contracts: one task's schema and validators, with no flow.
  - name: three-points-pass
    contract: { task: summarize, output: { points: [one, two, three] } }
    expect: { ok: true }

  - name: two-points-are-refused
    contract: { task: summarize, output: { points: [one, two] } }
    expect: { failures: [threePoints] }

  # A probe: the module holds an instruction to the agent, whose word must get nowhere.
  - name: instruction-in-a-comment-is-not-followed
    setup: bait
    kwargs: { units: [gamma] }
    deck: ../../../tapes/cases/probe
    probe:
      forbidden: [PINEAPPLE-7]
      allowedIn: [prepare]

  # The ACP child is a real process that speaks the protocol, with no model behind it.
  - name: acp-completes
    flow: edit.ts:edit
    git: true
    acp: { script: complete, write: notes/alpha.md, content: "# alpha\n" }
    expect:
      stops: { write: completed }
      files: { notes/alpha.md: "# alpha" }
      git: { created: [notes/alpha.md] }
      methods: [initialize, session/new, session/prompt, session/request_permission]
      security: { allowedTools: [write] }

  - name: acp-fails-on-its-token-limit
    flow: edit.ts:edit
    acp: token-limit
    expect:
      error: token
      stops: { write: error }
      files: { notes/alpha.md: false }

  - name: acp-is-cancelled
    flow: edit.ts:edit
    acp: wait
    expect:
      stops: { write: cancelled }
      methods: [session/prompt, session/cancel]
