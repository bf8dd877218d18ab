"""Serve moto on a loopback port, with its SQS made safe for concurrent tests and quick for long queues.

These corrections need the queues' state or one lock for all clients, which a
front in each test process cannot have. Rules about a request are in awsfront.
"""

from gevent import monkey

# Werkzeug's own server opens a connection and a thread for each call, which is slow.
monkey.patch_all()

import copy
import functools
import gc
import http
import math
import secrets
import select
import socket
import sys
import threading
import time
import weakref

from gevent import pywsgi
from moto.core import responses
from moto.moto_server.werkzeug_app import BackendRequest, DomainDispatcherApplication, create_backend_app
from moto.sns.models import Subscription
from moto.sns.responses import SNSResponse
from moto.sqs import models
from moto.sqs.exceptions import ReceiptHandleIsInvalid
from moto.sqs.models import DEDUPLICATION_TIME_IN_SECONDS, Queue, SQSBackend, _filter_message_attributes
from moto.sqs.responses import SQSResponse

# moto's model has no locks: two receives can take one message, and a delete
# can drop a message that is being sent. Only a waiting long poll lets go.
model_lock = threading.Lock()
changes = weakref.WeakKeyDictionary()
request = threading.local()

moto_get_attributes = SQSBackend.get_queue_attributes
moto_answer_receive = SQSResponse.receive_message
moto_fan_out = Subscription.publish


def unix_time_millis():
    """moto's own goes through two datetimes, and is called several times for each message."""
    return time.time() * 1000


def changed(queue):
    if queue not in changes:
        changes[queue] = threading.Condition(model_lock)
    return changes[queue]


def client_has_gone():
    # A client sends nothing while it waits for its answer.
    return bool(request.client.poll(0))


class IndexedMessages:
    """A queue's messages in order, indexed. moto scans a list for each entry of each call."""

    def __init__(self):
        self.messages, self.by_receipt, self.by_deduplication = {}, {}, {}

    def __iter__(self):
        return iter(self.messages)

    def remove(self, message):
        key = self.messages.pop(message)
        if self.by_deduplication.get(key) is message:
            del self.by_deduplication[key]
        for receipt in message.all_receipt_handles:
            self.by_receipt.pop(receipt, None)


def messages_of(queue):
    # moto assigns an empty list when it creates or purges a queue.
    if not isinstance(queue._messages, IndexedMessages):
        queue._messages = IndexedMessages()
    return queue._messages


def take(backend, queue, count, visibility_timeout, attribute_names):
    now = unix_time_millis()
    oldest = now - queue.message_retention_period * 1000
    limit = queue.redrive_policy["maxReceiveCount"] if queue.dead_letter_queue and queue.redrive_policy else math.inf
    # A FIFO group is free again only when none of it is in flight.
    busy = {m.group_id for m in queue.pending_messages if m.visible_at >= now} if queue.fifo_queue else ()
    taken, spent = [], []
    for m in messages_of(queue):
        if m.visible_at < now and m.delayed_until <= now and m.group_id not in busy and m.sent_timestamp > oldest:
            (spent if m.approximate_receive_count >= limit else taken).append(m)
            if len(taken) == count:
                break
    for m in spent:
        messages_of(queue).remove(m)
        queue.pending_messages.discard(m)
        m.source_arn = queue.queue_arn
        # On a standard queue a moved message keeps its time, and expires by it.
        if queue.fifo_queue:
            m.sent_timestamp = int(now)
        queue.dead_letter_queue.add_message(m)
    for m in taken:
        m.mark_received(visibility_timeout=visibility_timeout)
        queue.pending_messages.add(m)
        messages_of(queue).by_receipt[m.receipt_handle] = m
    copies = [copy.copy(m) for m in taken]
    for m in copies:
        _filter_message_attributes(m, attribute_names or [])
    return copies


def receive(backend, name, count, wait_seconds, visibility_timeout, message_attribute_names=None):
    """Long-poll. moto's own wakes up to a second late and outlives its client."""
    deadline = time.monotonic() + wait_seconds
    queue, messages = backend.get_queue(name), []
    while not client_has_gone():
        queue = backend.get_queue(name)
        now = unix_time_millis()
        messages = take(backend, queue, count, visibility_timeout, message_attribute_names)
        left = deadline - time.monotonic()
        if messages or left <= 0:
            break
        due = (max(m.visible_at, m.delayed_until) for m in messages_of(queue))
        changed(queue).wait(min([left, 1] + [(at - now + 1) / 1000 for at in due if at >= now]))
    # A change wakes one poll, since hundreds may wait. Each wakes the next as it returns.
    changed(queue).notify()
    request.taken = messages
    return messages


def answer_receive(response):
    """moto does not say which queue a message was moved from."""
    answer = moto_answer_receive(response)
    for m, shown in zip(request.taken, answer.result.get("Messages") or []):
        if hasattr(m, "source_arn") and shown.get("Attributes"):
            shown["Attributes"]["DeadLetterQueueSourceArn"] = m.source_arn
    return answer


def add(queue, message):
    stored, key = messages_of(queue), None
    if queue.fifo_queue and message.deduplication_id:
        # moto deduplicates across groups whatever the queue's scope.
        key = (message.group_id if queue.deduplication_scope == "messageGroup" else None, message.deduplication_id)
        first = stored.by_deduplication.get(key)
        if first and message.sent_timestamp - first.sent_timestamp < DEDUPLICATION_TIME_IN_SECONDS * 1000:
            return
        stored.by_deduplication[key] = message
    stored.messages[message] = key
    changed(queue).notify()


def received(queue, receipt_handle):
    message = messages_of(queue).by_receipt.get(receipt_handle)
    # moto takes any handle that a message ever had. awsfront refuses an expired
    # one, but a call that it has passed can be overtaken by the next receive.
    if message is None or queue.fifo_queue and receipt_handle != message.receipt_handle:
        raise ReceiptHandleIsInvalid()
    return message


def delete(queue, receipt_handle):
    if receipt_handle in queue.deleted_messages:
        return
    message = received(queue, receipt_handle)
    messages_of(queue).remove(message)
    queue.pending_messages.discard(message)
    queue.deleted_messages.update(message.all_receipt_handles)
    if queue.fifo_queue:
        changed(queue).notify()


def change_visibility(backend, queue_name, receipt_handle, visibility_timeout):
    queue = backend.get_queue(queue_name)
    # moto counts the 12 hours from the send and SQS from the receive, which is
    # the rule that awsfront keeps.
    received(queue, receipt_handle).change_visibility(visibility_timeout)
    changed(queue).notify()


def counter(test):
    """moto counts a queue's messages whenever it reads any attribute, which each send does."""

    def count(queue):
        now = unix_time_millis()
        return sum(test(m, now) for m in messages_of(queue)) if request.wants_counts else 0

    return property(count)


def get_attributes(backend, *args, **kwargs):
    request.wants_counts = True
    return moto_get_attributes(backend, *args, **kwargs)


def fan_out(subscription, *args, message_attributes=None, **kwargs):
    raw = str(subscription.attributes.get("RawMessageDelivery")).lower() == "true"
    # SNS accepts such a message, and then cannot deliver it to this queue.
    if raw and subscription.protocol == "sqs" and len(message_attributes or {}) > 10:
        return
    if subscription.protocol == "sqs":
        # moto looks for the queue in the subscriber's account, whatever its ARN says.
        subscription = copy.copy(subscription)
        subscription.account_id = subscription.endpoint.split(":")[4]
    moto_fan_out(subscription, *args, message_attributes=message_attributes, **kwargs)


Subscription.publish = fan_out
SQSBackend.receive_message = receive
SQSResponse.receive_message = answer_receive
SQSBackend.change_message_visibility = change_visibility
Queue.add_message = add
Queue.delete_message = delete
SQSBackend.get_queue_attributes = get_attributes
Queue.approximate_number_of_messages = counter(lambda m, now: m.visible_at < now and m.delayed_until <= now)
Queue.approximate_number_of_messages_delayed = counter(lambda m, now: m.delayed_until > now)
Queue.approximate_number_of_messages_not_visible = counter(lambda m, now: m.visible_at >= now)

moto_app = DomainDispatcherApplication(create_backend_app)

# These take over half of a call's time.
moto_app.get_backend_for_host = functools.cache(moto_app.get_backend_for_host)
models.camelcase_to_underscores = functools.cache(models.camelcase_to_underscores)
responses.method_names_from_class = functools.cache(responses.method_names_from_class)
models.unix_time_millis = unix_time_millis
models.generate_receipt_handle = lambda: secrets.token_hex(92)


def answer(service, environ, start_response):
    """Call moto's handler directly. Flask's routing and contexts would add a quarter to the call."""
    call = BackendRequest(environ)
    status, headers, body = service.dispatch(call, call.raw_url, call.headers)
    body = body.encode() if isinstance(body, str) else body
    headers["Content-Length"] = len(body)
    start_response(f"{status} {http.HTTPStatus(status).phrase}", [(name, str(value)) for name, value in headers.items()])
    return [body]


def app(environ, start_response):
    request.wants_counts = False
    signature = environ.get("HTTP_AUTHORIZATION", "")
    with model_lock:
        if "/sqs/aws4_request" in signature:
            return answer(SQSResponse, environ, start_response)
        if "/sns/aws4_request" in signature:
            return answer(SNSResponse, environ, start_response)
        return moto_app(environ, start_response)


class Connection(pywsgi.WSGIHandler):
    def handle(self):
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        request.client = monkey.get_original("select", "poll")()
        request.client.register(self.socket, select.POLLIN)
        super().handle()


# Loading a service takes long enough to make another test's retry look late.
for service in ("sqs", "sns", "sts", "cloudwatch"):
    moto_app.app_instances[service] = create_backend_app(service)

# The collector would otherwise run several times a call, and now and then walk all of moto.
gc.freeze()
gc.set_threshold(50_000)

pywsgi.WSGIServer(("127.0.0.1", int(sys.argv[1])), app, backlog=1024, log=None, handler_class=Connection).serve_forever()
