flow: flow.ts:notes
cases:
  - name: notes
    deck: tapes/case
    expect:
      reached: [summarize, chat]
      files: { notes/beta.md: "# beta 1!" }
