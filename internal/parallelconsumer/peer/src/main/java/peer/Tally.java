package peer;

import com.fasterxml.jackson.databind.JsonNode;
import io.confluent.parallelconsumer.PCRetriableException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** The handler. It must sleep, fail, count and time as the tally of Go's package bench does. */
final class Tally {
    private static final int MAX_ATTEMPTS = 3;
    private static final int KEY_OFFSET = 4;
    /** Made once, so that a failure costs no stack trace, as in Go. */
    private static final PCRetriableException PASSING = new PCRetriableException("charge card: 503 Service Unavailable");

    private final int from, count, every;
    /** How many calls a failing message gets. There are no dead letters, so the last one returns and lets it go. */
    private final int attempts;
    private final long sleep;
    private final AtomicIntegerArray calls;
    /** The last message of each key to succeed, or null where the work is not ordered. */
    private final AtomicIntegerArray latest;
    private final AtomicLong strays = new AtomicLong(), outOfOrder = new AtomicLong();
    private final AtomicLong slept = new AtomicLong(), overslept = new AtomicLong();
    private final Countdown healthy, everyone;

    Tally(JsonNode work) {
        from = work.get("From").asInt();
        count = work.get("Count").asInt();
        every = work.get("Every").asInt();
        sleep = work.get("Sleep").asLong();
        attempts = switch (work.get("Fault").asText()) {
            case "" -> 1;
            case "flaky" -> 2;
            case "poison" -> MAX_ATTEMPTS;
            default -> throw new IllegalArgumentException("only flaky and poison are supported, not " + work.get("Fault"));
        };
        calls = new AtomicIntegerArray(count);
        int keys = work.get("Keys").asInt();
        boolean ordered = keys > 0 && (every == 0 || work.get("Strict").asBoolean());
        latest = ordered ? new AtomicIntegerArray(keys) : null;
        int failing = every == 0 ? 0 : (count + every - 1) / every;
        boolean fromFirst = work.get("FromFirst").asBoolean();
        healthy = new Countdown(count - failing, fromFirst);
        everyone = new Countdown(count, fromFirst);
    }

    void handle(byte[] payload) {
        ByteBuffer fields = ByteBuffer.wrap(payload);
        int i = fields.getInt(0) - from;
        if (i < 0 || i >= count) {
            strays.incrementAndGet();
            return;
        }
        int call = calls.incrementAndGet(i);
        if (sleep > 0) {
            sleepCorrected();
        }
        if (every == 0 || i % every != 0) {
            healthy.tick();
        } else if (call < attempts) {
            throw PASSING;
        }
        if (latest != null) {
            int previous = latest.getAndSet(fields.getInt(KEY_OFFSET), i);
            if (previous > i) {
                outOfOrder.incrementAndGet();
            }
        }
        everyone.tick();
    }

    /** Parks, because Thread.sleep rounds to milliseconds. A park may end early. */
    private void sleepCorrected() {
        long wanted = sleep - Math.min(overslept.get() / Main.CONCURRENCY, sleep / 2);
        long asleep = System.nanoTime(), took = 0;
        while (took < wanted) {
            LockSupport.parkNanos(wanted - took);
            took = System.nanoTime() - asleep;
        }
        slept.addAndGet(took);
        overslept.addAndGet(took - sleep);
    }

    boolean awaitDone(Duration limit) throws InterruptedException {
        return everyone.done.await(limit.toNanos(), TimeUnit.NANOSECONDS);
    }

    Map<String, Object> report() {
        byte[] counts = new byte[count];
        for (int i = 0; i < count; i++) {
            counts[i] = (byte) calls.get(i);
        }
        return new HashMap<>(Map.of("Calls", counts, "Strays", strays.get(), "OutOfOrder", outOfOrder.get(),
                "Slept", slept.get(), "Rate", everyone.rate(), "HealthyRate", healthy.rate()));
    }

    /** Takes the rate of events after the first tenth, or after the first one. */
    private static final class Countdown {
        final CountDownLatch done = new CountDownLatch(1);
        private final AtomicLong left;
        private final long timed;
        private volatile long began, ended;

        Countdown(long from, boolean fromFirst) {
            left = new AtomicLong(from);
            timed = fromFirst ? from - 1 : from * 9 / 10;
        }

        void tick() {
            long now = left.decrementAndGet();
            if (now == timed) {
                began = System.nanoTime();
            }
            if (now == 0) {
                ended = System.nanoTime();
                done.countDown();
            }
        }

        double rate() {
            return done.getCount() == 0 ? timed * 1e9 / (ended - began) : 0;
        }
    }
}
