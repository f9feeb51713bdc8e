// A worker, a child process, and a signal that is handled once and then ends the program.
const { Worker } = require("worker_threads");
const { execSync } = require("child_process");

new Worker("let n = 0; for (let i = 0; i < 3e7; i++) n += i % 7; console.log(n)", { eval: true }).on("exit", () => {
  const waiting = setInterval(() => {}, 1000);
  process.once("SIGTERM", () => {
    console.log(execSync("echo child").toString(), waiting.hasRef());
    process.kill(process.pid, "SIGTERM");
  });
  process.kill(process.pid, "SIGTERM");
});
