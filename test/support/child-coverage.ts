// Under `npm run test:coverage`, every Node process that a test starts counts the lines that it runs.
if (process.env.FLOWTAPE_CHILD_COVERAGE) process.env.NODE_V8_COVERAGE = process.env.FLOWTAPE_CHILD_COVERAGE;
