;; A preview 2 command. `talk.wat talk HOST PORT` looks up the host, sends "hello" over TCP and prints
;; the answer. It fails if any step does.
(component
  (import "wasi:io/error@0.2.0" (instance $errors (export "error" (type (sub resource)))))
  (alias export $errors "error" (type $error))
  (import "wasi:io/poll@0.2.0" (instance $poll
    (export "pollable" (type $pollable (sub resource)))
    (export "[method]pollable.block" (func (param "self" (borrow $pollable))))))
  (alias export $poll "pollable" (type $pollable))
  (import "wasi:io/streams@0.2.0" (instance $streams
    (export "input-stream" (type $in (sub resource)))
    (export "output-stream" (type $out (sub resource)))
    (type $failure' (variant (case "last-operation-failed" (own $error)) (case "closed")))
    (export "stream-error" (type $failure (eq $failure')))
    (export "[method]input-stream.blocking-read"
      (func (param "self" (borrow $in)) (param "len" u64) (result (result (list u8) (error $failure)))))
    (export "[method]output-stream.blocking-write-and-flush"
      (func (param "self" (borrow $out)) (param "contents" (list u8)) (result (result (error $failure)))))))
  (alias export $streams "input-stream" (type $in))
  (alias export $streams "output-stream" (type $out))
  (import "wasi:cli/stdout@0.2.0" (instance $stdout (export "get-stdout" (func (result (own $out))))))
  (import "wasi:cli/environment@0.2.0" (instance $environment
    (export "get-arguments" (func (result (list string))))))

  (import "wasi:sockets/network@0.2.0" (instance $networks
    (export "network" (type (sub resource)))
    (type $code (enum "unknown" "access-denied" "not-supported" "invalid-argument" "out-of-memory"
      "timeout" "concurrency-conflict" "not-in-progress" "would-block" "invalid-state"
      "new-socket-limit" "address-not-bindable" "address-in-use" "remote-unreachable"
      "connection-refused" "connection-reset" "connection-aborted" "datagram-too-large"
      "name-unresolvable" "temporary-resolver-failure" "permanent-resolver-failure"))
    (export "error-code" (type (eq $code)))
    (type $family (enum "ipv4" "ipv6"))
    (export "ip-address-family" (type (eq $family)))
    (type $four (tuple u8 u8 u8 u8))
    (type $six (tuple u16 u16 u16 u16 u16 u16 u16 u16))
    (type $address (variant (case "ipv4" $four) (case "ipv6" $six)))
    (export "ip-address" (type (eq $address)))
    (type $peer4' (record (field "port" u16) (field "address" $four)))
    (export "ipv4-socket-address" (type $peer4 (eq $peer4')))
    (type $peer6' (record (field "port" u16) (field "flow-info" u32) (field "address" $six) (field "scope-id" u32)))
    (export "ipv6-socket-address" (type $peer6 (eq $peer6')))
    (type $peer (variant (case "ipv4" $peer4) (case "ipv6" $peer6)))
    (export "ip-socket-address" (type (eq $peer)))))
  (alias export $networks "network" (type $network))
  (alias export $networks "error-code" (type $code))
  (alias export $networks "ip-address-family" (type $family))
  (alias export $networks "ip-address" (type $address))
  (alias export $networks "ip-socket-address" (type $peer))
  (import "wasi:sockets/tcp@0.2.0" (instance $tcp
    (export "tcp-socket" (type $socket (sub resource)))
    (export "[method]tcp-socket.start-connect"
      (func (param "self" (borrow $socket)) (param "network" (borrow $network))
        (param "remote-address" $peer) (result (result (error $code)))))
    (export "[method]tcp-socket.finish-connect"
      (func (param "self" (borrow $socket)) (result (result (tuple (own $in) (own $out)) (error $code)))))
    (export "[method]tcp-socket.subscribe" (func (param "self" (borrow $socket)) (result (own $pollable))))))
  (alias export $tcp "tcp-socket" (type $socket))
  (import "wasi:sockets/tcp-create-socket@0.2.0" (instance $create
    (export "create-tcp-socket"
      (func (param "address-family" $family) (result (result (own $socket) (error $code)))))))
  (import "wasi:sockets/instance-network@0.2.0" (instance $own-network
    (export "instance-network" (func (result (own $network))))))
  (import "wasi:sockets/ip-name-lookup@0.2.0" (instance $lookup
    (export "resolve-address-stream" (type $answers (sub resource)))
    (export "resolve-addresses"
      (func (param "network" (borrow $network)) (param "name" string) (result (result (own $answers) (error $code)))))
    (export "[method]resolve-address-stream.resolve-next-address"
      (func (param "self" (borrow $answers)) (result (result (option $address) (error $code)))))
    (export "[method]resolve-address-stream.subscribe"
      (func (param "self" (borrow $answers)) (result (own $pollable))))))

  (core module $heap
    (memory (export "memory") 1)
    (global $top (mut i32) (i32.const 1024))
    (func (export "realloc") (param i32 i32 i32 i32) (result i32)
      (global.get $top)
      (global.set $top (i32.add (global.get $top) (i32.const 1024)))))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))
  (core func $arguments (canon lower (func $environment "get-arguments") (memory $memory) (realloc $realloc)))
  (core func $stdout (canon lower (func $stdout "get-stdout")))
  (core func $network (canon lower (func $own-network "instance-network")))
  (core func $block (canon lower (func $poll "[method]pollable.block")))
  (core func $resolve (canon lower (func $lookup "resolve-addresses") (memory $memory)))
  (core func $on-answer (canon lower (func $lookup "[method]resolve-address-stream.subscribe")))
  (core func $answer (canon lower (func $lookup "[method]resolve-address-stream.resolve-next-address") (memory $memory)))
  (core func $socket (canon lower (func $create "create-tcp-socket") (memory $memory)))
  (core func $connect (canon lower (func $tcp "[method]tcp-socket.start-connect") (memory $memory)))
  (core func $on-connect (canon lower (func $tcp "[method]tcp-socket.subscribe")))
  (core func $finish (canon lower (func $tcp "[method]tcp-socket.finish-connect") (memory $memory)))
  (core func $read (canon lower (func $streams "[method]input-stream.blocking-read") (memory $memory) (realloc $realloc)))
  (core func $write (canon lower (func $streams "[method]output-stream.blocking-write-and-flush") (memory $memory)))

  ;; Every result lands at address 0, and starts with a byte that is 1 for an error.
  (core module $main
    (import "" "memory" (memory 1))
    (import "" "arguments" (func $arguments (param i32)))
    (import "" "stdout" (func $stdout (result i32)))
    (import "" "network" (func $network (result i32)))
    (import "" "block" (func $block (param i32)))
    (import "" "resolve" (func $resolve (param i32 i32 i32 i32)))
    (import "" "on-answer" (func $on-answer (param i32) (result i32)))
    (import "" "answer" (func $answer (param i32 i32)))
    (import "" "socket" (func $socket (param i32 i32)))
    (import "" "connect" (func $connect (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32)))
    (import "" "on-connect" (func $on-connect (param i32) (result i32)))
    (import "" "finish" (func $finish (param i32 i32)))
    (import "" "read" (func $read (param i32 i64 i32)))
    (import "" "write" (func $write (param i32 i32 i32 i32)))
    (data (i32.const 512) "hello")
    (func $failed (result i32) (i32.load8_u (i32.const 0)))
    (func $number (param $at i32) (param $left i32) (result i32) (local $sum i32)
      (loop $digit
        (local.set $sum (i32.add (i32.mul (local.get $sum) (i32.const 10))
          (i32.sub (i32.load8_u (local.get $at)) (i32.const 48))))
        (local.set $at (i32.add (local.get $at) (i32.const 1)))
        (br_if $digit (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
      (local.get $sum))
    (func (export "run") (result i32) (local $words i32) (local $handle i32) (local $in i32)
      (block $fail
        (call $arguments (i32.const 0))
        (local.set $words (i32.load (i32.const 0)))
        (call $resolve (call $network)
          (i32.load offset=16 (local.get $words)) (i32.load offset=20 (local.get $words)) (i32.const 0))
        (br_if $fail (call $failed))
        (call $block (call $on-answer (local.tee $handle (i32.load (i32.const 4)))))
        (call $answer (local.get $handle) (i32.const 0))
        (br_if $fail (call $failed))
        (i32.store (i32.const 64) (i32.load (i32.const 6)))
        (call $socket (i32.const 0) (i32.const 0))
        (br_if $fail (call $failed))
        (call $connect (local.tee $handle (i32.load (i32.const 4))) (call $network) (i32.const 0)
          (call $number (i32.load offset=24 (local.get $words)) (i32.load offset=28 (local.get $words)))
          (i32.load8_u (i32.const 64)) (i32.load8_u (i32.const 65))
          (i32.load8_u (i32.const 66)) (i32.load8_u (i32.const 67))
          (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0))
        (br_if $fail (call $failed))
        (call $block (call $on-connect (local.get $handle)))
        (call $finish (local.get $handle) (i32.const 0))
        (br_if $fail (call $failed))
        (local.set $in (i32.load (i32.const 4)))
        (call $write (i32.load (i32.const 8)) (i32.const 512) (i32.const 5) (i32.const 0))
        (br_if $fail (call $failed))
        (call $read (local.get $in) (i64.const 5) (i32.const 0))
        (br_if $fail (call $failed))
        (call $write (call $stdout) (i32.load (i32.const 4)) (i32.load (i32.const 8)) (i32.const 0))
        (return (i32.const 0)))
      (i32.const 1)))
  (core instance $main (instantiate $main (with "" (instance
    (export "memory" (memory $memory)) (export "arguments" (func $arguments))
    (export "stdout" (func $stdout)) (export "network" (func $network)) (export "block" (func $block))
    (export "resolve" (func $resolve)) (export "on-answer" (func $on-answer))
    (export "answer" (func $answer)) (export "socket" (func $socket)) (export "connect" (func $connect))
    (export "on-connect" (func $on-connect)) (export "finish" (func $finish))
    (export "read" (func $read)) (export "write" (func $write))))))
  (func $run (result (result)) (canon lift (core func $main "run")))
  (instance $command (export "run" (func $run)))
  (export "wasi:cli/run@0.2.3" (instance $command)))
