package peer;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Runs a trial for each line of standard input, and prints its report. Both are the JSON of Go's package bench. */
public final class Main {
    static final int CONCURRENCY = 64;

    public static void main(String[] args) {
        var json = new ObjectMapper();
        try (var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            for (String line = in.readLine(); line != null; line = in.readLine()) {
                var report = run(json.readTree(line), Integer.parseInt(args[0]), Integer.parseInt(args[1]));
                System.out.println(json.writeValueAsString(report));
            }
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1); // the consumer's threads would keep the JVM alive
        }
    }

    private static Map<String, Object> run(JsonNode trial, int bufferSize, int maxPollRecords) throws Exception {
        System.gc(); // no trial pays for the garbage of the one before
        Duration cpuBefore = cpu();
        JsonNode queue = trial.get("Queue");
        String topic = queue.get("Topic").asText();
        Duration delay = Duration.ofNanos(trial.get("Work").get("Delay").asLong());
        var tally = new Tally(trial.get("Work"));

        Map<String, Object> settings = Map.of(
                "bootstrap.servers", queue.get("URL").asText().replace("kafka://", ""),
                "group.id", topic + "-" + queue.get("Consumer").asText(),
                "enable.auto.commit", false,
                "auto.offset.reset", "earliest",
                "max.poll.records", maxPollRecords,
                // With the default of 64 KiB, a fetch takes many reads.
                "receive.buffer.bytes", -1);
        var options = ParallelConsumerOptions.<byte[], byte[]>builder()
                .consumer(new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer()))
                .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
                .maxConcurrency(CONCURRENCY)
                .messageBufferSize(bufferSize)
                .retryDelayProvider(failed -> delay)
                .build();
        ParallelStreamProcessor<byte[], byte[]> processor = ParallelStreamProcessor.createEosStreamProcessor(options);
        processor.subscribe(List.of(topic));
        processor.poll(context -> tally.handle(context.value()));
        while (!tally.awaitDone(Duration.ofSeconds(1))) {
            if (processor.isClosedOrFailed()) {
                processor.close(); // throws the cause, if there is one
                throw new IllegalStateException("the consumer stopped before its work was done");
            }
        }
        processor.closeDrainFirst();

        Map<String, Object> report = tally.report();
        report.put("CPU", cpu().minus(cpuBefore).toNanos());
        return report;
    }

    private static Duration cpu() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
    }
}
