// rp2040js's GDB server, in front of a program that counts for ever. Prints its port.
// The package's own TCP server listens on every interface, so the socket is made here.
const net = require("net");
const { Simulator, GDBServer, GDBConnection, ConsoleLogger, LogLevel } = require("rp2040js");

const simulator = new Simulator();
const chip = simulator.rp2040;
chip.logger = new ConsoleLogger(LogLevel.Error, false);
chip.flash16.set([0x3001, 0xe7fd]); // adds r0, #1; b .-2
chip.core.PC = 0x10000000;
const server = new GDBServer(simulator);

const listener = net.createServer((socket) => {
  socket.setNoDelay(true);
  const connection = new GDBConnection(server, (data) => socket.write(data));
  socket.on("data", (data) => connection.feedData(data.toString("utf-8")));
  for (const event of ["error", "close"]) socket.on(event, () => server.removeConnection(connection));
});
listener.listen(0, "127.0.0.1", () => console.log(listener.address().port));
process.stdin.on("end", () => process.exit()).resume();
simulator.execute();
